// A whole file in memory, within a cap that all of the process's files share.
//
// Ownership: it owns the mapping, which outlives the descriptor. Threads: any.
#pragma once

#include <atomic>

#include "os/handles.h"

namespace fastread {

class FileMapping {
 public:
  explicit FileMapping(uint64_t bytes) : bytes_(bytes) {}
  ~FileMapping();

  // Null until it has been mapped.
  const std::byte* data() const { return data_.load(std::memory_order_acquire); }
  bool fits_under_cap() const;
  // Returns data(), or null with errno set.
  const std::byte* map(const Descriptor& descriptor);

 private:
  const uint64_t bytes_;
  std::atomic<std::byte*> data_ = nullptr;
};

}  // namespace fastread
