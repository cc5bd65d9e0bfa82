// Memory from mmap, which is unmapped with its owner. Any thread may own it.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace fastread {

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
  madvise(address, bytes, MADV_DONTFORK);
  return {static_cast<std::byte*>(address), Unmap{bytes}};
}

}  // namespace fastread
