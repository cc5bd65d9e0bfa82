#include "store/bounce_buffers.h"

#include <algorithm>
#include <bit>
#include <new>

#include "store/file.h"

namespace fastread {

Mapping BounceBuffers::take(size_t bytes) {
  bytes = std::bit_ceil(std::max<size_t>(bytes, kSmallestPageBytes));
  std::lock_guard lock(mutex_);
  if (auto& spares = spares_[std::countr_zero(bytes)]; !spares.empty()) {
    Mapping spare = std::move(spares.back());
    spares.pop_back();
    spare_bytes_ -= bytes;
    return spare;
  }
  if (spare_bytes_ + bytes > max_spare_bytes_) {  // they are of sizes that are no longer asked for
    spares_ = {};
    spare_bytes_ = 0;
  }
  if (Mapping fresh = map_for_this_process(bytes, MAP_PRIVATE | MAP_ANONYMOUS)) return fresh;
  throw std::bad_alloc();
}

void BounceBuffers::give_back(Mapping buffer) noexcept try {
  const size_t bytes = buffer.get_deleter().bytes;
  std::lock_guard lock(mutex_);
  if (spare_bytes_ + bytes > max_spare_bytes_) return;
  spares_[std::countr_zero(bytes)].push_back(std::move(buffer));
  spare_bytes_ += bytes;
} catch (const std::bad_alloc&) {
  // So it is unmapped instead.
}

}  // namespace fastread
