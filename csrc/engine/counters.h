// What has been read for one source; see Stats in stats.py. Any thread may add to these.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "io/path.h"

namespace fastread {

struct Counters {
  using Count = std::atomic<uint64_t>;

  Count bytes_requested = 0;
  Count bytes_read = 0;
  Count uring_reads = 0;
  Count pread_reads = 0;
  Count mmap_reads = 0;
  Count fallback_reads = 0;
  Count cache_hits = 0;
  Count cache_misses = 0;
  Count chunks_decoded = 0;
  Count read_ns = 0;
  Count decode_ns = 0;

  void add_reads(PathKind path, uint64_t reads, uint64_t bytes) {
    (path == PathKind::kUring   ? uring_reads
     : path == PathKind::kPread ? pread_reads
                                : mmap_reads) += reads;
    bytes_read += bytes;
  }
};

inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace fastread
