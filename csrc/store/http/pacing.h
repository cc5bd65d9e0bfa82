// How hard to press one server: how many requests at once, and which to send a second time.
//
// Plain values that read no clock. Threads: one at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

namespace fastread {

// How many requests may be in flight. As in TCP, it halves when the server says to slow down, and
// grows with each success.
class CongestionWindow {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit CongestionWindow(size_t most) : most_(most), size_(most) {}

  size_t size() const { return static_cast<size_t>(size_); }

  // For a request that was sent at `sent`, with `in_flight` others.
  void note_throttled(Time sent, Time now, size_t in_flight) {
    if (sent < shrunk_) return;  // it tells of the window before that
    size_ = std::max(std::min(kLeast, most_), std::min<double>(size_, in_flight) / 2);
    shrunk_ = now;
  }
  void note_success(Time now) {
    size_ = std::min(most_, size_ + (now - shrunk_ < kCautiousFor ? kCautiousGrowth : 1));
  }

 private:
  static constexpr double kLeast = 4;
  // A round trip then adds 3%, so the limit is met again after some twenty.
  static constexpr double kCautiousGrowth = 1.0 / 32;
  static constexpr std::chrono::seconds kCautiousFor{5};

  double most_, size_;
  Time shrunk_ = {};
};

// A batch is as slow as its slowest request. One that takes far longer than others of its size is
// sent again, and the first reply wins.
class Hedging {
 public:
  using Seconds = std::chrono::duration<double>;

  void note_success(uint64_t bytes, Seconds took) {
    allowance_ = std::min(kMostSaved, allowance_ + kHedgesPerRequest);
    Recent& recent = by_size_[size_class(bytes)];
    recent.times[recent.count++ % kRemembered] = took;
    if (recent.count % kSamplesPerUpdate != 0) return;
    auto times = recent.times;
    const size_t known = std::min(recent.count, kRemembered);
    std::sort(times.begin(), times.begin() + known);
    const Seconds median = times[known / 2], ninth_decile = times[known * 9 / 10];
    // Beyond the usual spread, but a tenth that is stuck must not count as usual.
    recent.too_long =
        std::max(kLeastDelay, std::clamp(1.25 * ninth_decile, 1.5 * median, 4 * median));
  }

  // Whether to send again a request that has been out this long. If so, that is counted.
  bool grants(uint64_t bytes, Seconds out) {
    if (allowance_ < 1 || out < by_size_[size_class(bytes)].too_long) return false;
    --allowance_;
    return true;
  }

 private:
  static constexpr double kHedgesPerRequest = 0.03, kMostSaved = 16;
  static constexpr size_t kRemembered = 256, kSamplesPerUpdate = 16;
  static constexpr Seconds kLeastDelay{0.010};  // any less is the scheduler's noise

  struct Recent {
    std::array<Seconds, kRemembered> times = {};
    size_t count = 0;
    Seconds too_long = Seconds::max();
  };

  // Under 256 kB, where the round trip is most of the time, and then one for each doubling.
  size_t size_class(uint64_t bytes) const {
    return std::min<size_t>(std::bit_width(bytes >> 18), by_size_.size() - 1);
  }

  std::array<Recent, 8> by_size_;
  double allowance_ = 1;
};

}  // namespace fastread
