// How a dataset's last attempts to copy from a mapping went.
//
// A few probes can't tell 90% resident from 100%, yet each miss stalls a mapped copy for a whole
// read. So a copy that meets misses gives up, and the next attempt waits longer each time.
// Threads: any. A race only costs a batch the better path.
#pragma once

#include <algorithm>
#include <atomic>

namespace fastread {

class ResidencyRecord {
 public:
  bool trusted() const { return trusted_; }

  // Asked once a batch.
  bool should_try() {
    if (batches_to_skip_ <= 0) return true;
    --batches_to_skip_;
    return false;
  }

  void note_hit() {
    trusted_ = true;
    pause_ = pause_ / 2;
  }

  void note_absent() { trusted_ = false; }

  void note_abandoned_copy() {
    trusted_ = false;
    batches_to_skip_ = pause_.load();
    pause_ = std::min(2 * pause_ + 1, kLongestPause);
  }

 private:
  static constexpr int kLongestPause = 31;  // batches; then failed attempts cost about 1%

  std::atomic<bool> trusted_ = false;
  std::atomic<int> pause_ = 0;
  std::atomic<int> batches_to_skip_ = 0;
};

}  // namespace fastread
