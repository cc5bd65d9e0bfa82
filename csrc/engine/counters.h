// What has been read for one source; see Stats in stats.py. Any thread may add to these.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "store/backend.h"

namespace fastread {

struct Counters {
  using Count = std::atomic<uint64_t>;

  Count bytes_requested = 0;
  Count bytes_read = 0;
  std::array<Count, kBackendKinds> reads{};  // by BackendKind
  Count fallback_reads = 0;
  Count cache_hits = 0;
  Count cache_misses = 0;
  Count chunks_decoded = 0;
  Count read_ns = 0;
  Count decode_ns = 0;
  Traffic traffic;

  uint64_t reads_by(BackendKind kind) const { return reads[static_cast<size_t>(kind)]; }
  void add_reads(BackendKind kind, uint64_t count, uint64_t bytes) {
    reads[static_cast<size_t>(kind)] += count;
    bytes_read += bytes;
  }
};

inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace fastread
