// File descriptors, of which only the most recently used stay open, so that ten thousand shards
// work under a low limit.
//
// Ownership: a read holds its Descriptor, which is not evicted meanwhile.
// Threads: any.
#pragma once

#include <atomic>
#include <list>
#include <span>
#include <string>

#include "os/handles.h"

namespace fastread {

// If descriptors have run out, it closes our idle ones, or waits for reads to let go of theirs.
// Throws ReadError.
std::shared_ptr<const Descriptor> open_for_reading(const std::string& path, int flags = 0);

// Reads until `into` is full or the file ends, and returns how much that was. Throws ReadError.
size_t read_fully(const Descriptor& descriptor, const std::string& path, uint64_t offset,
                  std::span<std::byte> into);

// One file's place among the descriptors that are kept open.
class DescriptorSlot {
 public:
  DescriptorSlot() = default;
  DescriptorSlot(const DescriptorSlot&) = delete;
  DescriptorSlot& operator=(const DescriptorSlot&) = delete;
  ~DescriptorSlot();

  // Null if the slot is empty or was evicted.
  std::shared_ptr<const Descriptor> get();
  // -1 likewise. It takes no lock, so the descriptor may be closed, and its number reused, at once.
  int number() const { return number_.load(std::memory_order_relaxed); }
  void keep(std::shared_ptr<const Descriptor> descriptor);

  // Closes all that no read is using, and says how many that was.
  static size_t close_idle() { return evict_down_to(0); }

  // Closes the idle ones among the last numbers that the process may have, which the program's own
  // next open() would need. Costs nothing unless reads have taken some.
  static void close_scarce();

  // The most that stay open: half of the process's limit.
  static size_t capacity();

 private:
  static size_t evict_down_to(size_t count, int from_number = 0);

  std::atomic<int> number_ = -1;
  // Guarded by process_mutex().
  std::shared_ptr<const Descriptor> descriptor_;
  std::list<DescriptorSlot*>::iterator place_;
};

}  // namespace fastread
