// Page-aligned memory for O_DIRECT reads. A forked child does not inherit it: a fork during such a
// read into ordinary memory can leave the bytes in the child's copy of the page.
//
// Ownership: the pool owns the buffers that were given back. Threads: any.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <vector>

#include "os/handles.h"

namespace fastread {

class BounceBuffers {
 public:
  explicit BounceBuffers(size_t max_spare_bytes) : max_spare_bytes_(max_spare_bytes) {}

  // Throws std::bad_alloc.
  Mapping take(size_t bytes);
  void give_back(Mapping buffer) noexcept;

 private:
  const size_t max_spare_bytes_;
  std::mutex mutex_;  // guards everything below
  size_t spare_bytes_ = 0;
  std::array<std::vector<Mapping>, 64> spares_;  // by the logarithm of their size
};

}  // namespace fastread
