// File descriptors, of which only the most recently used stay open, so that ten thousand shards
// work under a low limit.
//
// Ownership: a read holds its Descriptor, which is not evicted meanwhile.
// Threads: any.
#pragma once

#include <list>
#include <memory>
#include <string>

namespace fastread {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  // Opens for reading, and closes idle descriptors if there are too many. Throws ReadError.
  static std::shared_ptr<const Descriptor> open(const std::string& path, int flags = 0);

  int number() const { return number_; }

 private:
  int number_;
};

// One file's place among the descriptors that are kept open.
class DescriptorSlot {
 public:
  DescriptorSlot() = default;
  DescriptorSlot(const DescriptorSlot&) = delete;
  DescriptorSlot& operator=(const DescriptorSlot&) = delete;
  ~DescriptorSlot();

  // Null if the slot is empty or was evicted.
  std::shared_ptr<const Descriptor> get();
  void keep(std::shared_ptr<const Descriptor> descriptor);

  // Closes all that no read is using, and says how many that was.
  static size_t close_idle() { return evict_down_to(0); }

  // How many stay open: half of the process's limit.
  static size_t capacity();

 private:
  friend class Descriptor;
  static size_t evict_down_to(size_t count);

  // Guarded by process_mutex().
  std::shared_ptr<const Descriptor> descriptor_;
  std::list<DescriptorSlot*>::iterator place_;
};

}  // namespace fastread
