// One long-lived thread that keeps a deep io_uring queue of reads in flight. It has to be our own
// thread, since a thread's pending reads fail when it exits.
//
// Ownership: as for a path (path.h). Destroying it waits for nothing; the thread exits once its
// reads have ended. Threads: any.
#pragma once

#include "store/backend.h"

namespace fastread {

class RingThread {
 public:
  // It is one of `sharers`, which divide the limits on bytes and descriptors in flight. Tries a
  // real read, and throws std::system_error where io_uring is missing or refused.
  explicit RingThread(size_t sharers);
  RingThread(const RingThread&) = delete;
  RingThread& operator=(const RingThread&) = delete;
  ~RingThread();

  // Null until the kernel stops accepting our calls.
  std::exception_ptr refusal() const;

  // Has the thread claim what it can of `reads`; with `direct`, it reads past the page cache where
  // the filesystem allows that. Returns false, having done nothing, after a refusal.
  bool post(std::shared_ptr<ReadSet> reads, bool direct);

 private:
  struct Inbox;
  class Loop;
  std::shared_ptr<Inbox> inbox_;
};

}  // namespace fastread
