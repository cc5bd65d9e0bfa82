// A descriptor and a mapping, each released with its owner. Any thread may own them.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "os/os.h"

namespace fastread {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

struct Unmap {
  size_t bytes;
  void operator()(std::byte* address) const { munmap(address, bytes); }
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

// A writable mapping that a forked child does not get. Null on failure, with errno set.
inline Mapping map_for_this_process(size_t bytes, int flags, int descriptor = -1,
                                    off_t offset = 0) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, descriptor, offset);
  if (address == MAP_FAILED) return nullptr;
  os::hide_from_children(static_cast<std::byte*>(address), bytes);
  return {static_cast<std::byte*>(address), Unmap{bytes}};
}

}  // namespace fastread
