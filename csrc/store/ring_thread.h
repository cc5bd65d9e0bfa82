// One long-lived thread that keeps a deep queue of reads in flight. It has to be our own thread,
// since a thread's pending reads fail when it exits.
//
// It only queues and reaps. Waiters open files, and finish by pread whatever the ring did not
// bring, for any reason. Workers copy bytes and call ReadSet::end.
// Ownership: as for a backend (backend.h). Destroying it waits for nothing; the thread exits once
// its reads have ended. Threads: any.
#pragma once

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

// Reads of Files only. The pools last until its reads have ended.
struct RingJob {
  std::shared_ptr<ReadSet> set;
  bool direct = false;  // past the page cache, where the filesystem allows that
  ThreadPool* workers = nullptr;
  ThreadPool* waiters = nullptr;
};

class RingThread {
 public:
  // It is one of `sharers`, which divide the limits on bytes and descriptors in flight. Throws
  // std::system_error where io_uring is missing or refused.
  explicit RingThread(size_t sharers);
  RingThread(const RingThread&) = delete;
  RingThread& operator=(const RingThread&) = delete;
  ~RingThread();

  // Null until the kernel stops accepting reads. The waiters make them from then on.
  std::exception_ptr refusal() const;

  // Has the thread claim what it can of the set.
  void post(RingJob job);

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace fastread
