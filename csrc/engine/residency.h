// How a dataset's last attempts to copy from a mapping went.
//
// A few probes can't tell 90% resident from 100%, yet each miss stalls a mapped copy for a whole
// read. So a copy that meets misses gives up, and the next attempt waits longer each time.
// Threads: any. A race only costs a batch the better backend.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace fastread {

class ResidencyRecord {
 public:
  bool trusted() const { return trusted_; }

  // Whether the last copy began so lately that it can have waited for next to nothing, and little
  // can have changed. A probe would then cost a twentieth of a batch.
  bool just_hit(int64_t now_ns) const { return now_ns - last_hit_began_ns_ < kJustNowNs; }

  // Asked once a batch.
  bool should_try() {
    if (batches_to_skip_ <= 0) return true;
    --batches_to_skip_;
    return false;
  }

  void note_hit(int64_t began_ns) {
    last_hit_began_ns_ = began_ns;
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
  static constexpr int64_t kJustNowNs = 500'000;

  std::atomic<int64_t> last_hit_began_ns_ = 0;
  std::atomic<bool> trusted_ = false;
  std::atomic<int> pause_ = 0;
  std::atomic<int> batches_to_skip_ = 0;
};

}  // namespace fastread
