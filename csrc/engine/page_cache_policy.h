// Whether the page cache is of any use to a dataset that is larger than the memory.
//
// It gets a fair try: a memory's worth of reads go through it. If few probes then find their bytes
// there, it only costs time and evicts other files. A part that is read again and again, such as a
// validation set, is found, and so stays cached.
// Threads: any. A race only costs a batch the better backend.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace fastread {

class PageCachePolicy {
 public:
  void note_probe(bool found) {
    found_share_ = found_share_ + (found - found_share_) / kProbesKept;
  }
  void note_fetch(uint64_t bytes) { fetched_bytes_ += bytes; }

  bool cache_is_futile(uint64_t memory_bytes) const {
    return found_share_ < kWorthwhileShare && fetched_bytes_ / memory_bytes % kTryEvery != 0;
  }

 private:
  static constexpr float kProbesKept = 64;  // in a moving average
  // A miss takes 0.7 times as long past the cache as through it.
  static constexpr float kWorthwhileShare = 0.25;
  static constexpr uint64_t kTryEvery = 8;  // memories' worth, since the rows in use may change

  std::atomic<float> found_share_ = 0;
  std::atomic<uint64_t> fetched_bytes_ = 0;
};

}  // namespace fastread
