// The two backends on which rings keep many reads in flight: through the page cache, and past it.
//
// Ownership: a backend borrows its rings and pools. Threads: as backend.h says.
#pragma once

#include <deque>

#include "store/ring_thread.h"

namespace fastread {

class UringBackend : public Backend {
 public:
  // `kind` is kUring or kDirect. There is at least one ring by the time that start() is called.
  UringBackend(BackendKind kind, std::deque<RingThread>& rings, ThreadPool& workers,
               ThreadPool& waiters)
      : kind_(kind), rings_(rings), workers_(workers), waiters_(waiters) {}

  void start(std::shared_ptr<ReadSet> reads) override;

 private:
  const BackendKind kind_;
  std::deque<RingThread>& rings_;
  ThreadPool& workers_;
  ThreadPool& waiters_;
  std::atomic<size_t> next_ring_ = 0;  // small sets take turns, so that many use all the rings
};

}  // namespace fastread
