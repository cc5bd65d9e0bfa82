// What the requests of one batch have in common: its outcome, and a bound on its buffers.
//
// Ownership: the submission and its requests share it. Threads: any.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>

namespace fastread {

class BatchState {
 public:
  // Fetched bytes that may wait to be decoded.
  static constexpr uint64_t kBufferBytes = 24 << 20;

  BatchState(size_t requests, bool fills_cache) : caches(fills_cache), unfinished_(requests) {}

  // Whether what it decodes goes into the cache.
  const bool caches;

  // Asks for no more work to be started.
  void stop() { stopped_ = true; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // Calls `start`, which must not throw, as soon as under kBufferBytes are reserved, perhaps on the
  // thread that releases some. From then on `bytes` are reserved.
  void reserve(uint64_t bytes, std::function<void()> start);
  void release(uint64_t bytes) noexcept;

  // The first error is the one that is kept.
  void finish_one(std::exception_ptr error);
  bool finished() const { return unfinished_ == 0; }
  bool wait(std::chrono::nanoseconds timeout);
  // Only once finished().
  const std::exception_ptr& error() const { return error_; }

 private:
  void start_waiting(std::unique_lock<std::mutex> lock) noexcept;

  std::atomic<bool> stopped_ = false;
  std::atomic<size_t> unfinished_;
  std::condition_variable all_finished_;
  std::mutex mutex_;  // guards everything below
  std::exception_ptr error_;
  uint64_t reserved_ = 0;
  std::list<std::pair<uint64_t, std::function<void()>>> waiting_;
};

}  // namespace fastread
