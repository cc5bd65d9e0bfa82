// The backend on which rings keep many reads of Files in flight, through the page cache or past it.
//
// Each ring has a long-lived thread of our own, since a thread's pending reads fail when it exits.
// That only queues and reaps. Waiters open files, and finish by pread whatever the ring did not
// bring, for any reason. Workers copy bytes and call ReadSet::end.
//
// Ownership: as backend.h says; each set keeps the pools until its reads have ended. Destroying the
// backend waits for nothing: a thread exits once its reads have ended. Threads: any.
#pragma once

#include <mutex>
#include <vector>

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

class UringBackend {
 public:
  UringBackend(ThreadPool& workers, ThreadPool& waiters) : workers_(workers), waiters_(waiters) {}
  ~UringBackend();

  // Starts the rings on first use. Null if they work, and a std::system_error where io_uring is
  // missing or refused. If the kernel stops accepting reads, the waiters make those under way.
  std::exception_ptr refusal();

  // Only after refusal() has been null. With `direct`, it reads past the page cache where the
  // filesystem allows that.
  void start(const std::shared_ptr<ReadSet>& reads, bool direct);

 private:
  class RingThread;

  ThreadPool& workers_;
  ThreadPool& waiters_;
  std::atomic<size_t> next_ring_ = 0;  // small sets take turns, so that many use all the rings

  std::mutex mutex_;  // guards the two below, which change only once
  std::vector<std::shared_ptr<RingThread>> rings_;
  std::exception_ptr refusal_at_start_;
};

}  // namespace fastread
