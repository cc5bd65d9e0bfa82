// The backend for sets with a remote blob in them. A read comes from the disk cache if it is there.
// Otherwise it becomes one request, or several if it is large, and what they bring is kept.
//
// Ownership: it borrows its pool. Threads: as backend.h says.
#pragma once

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

class RemoteBackend {
 public:
  // A budget of 0 leaves the disk cache alone.
  RemoteBackend(uint64_t disk_budget, ThreadPool& waiters)
      : disk_budget_(disk_budget), waiters_(waiters) {}

  void start(std::shared_ptr<ReadSet> reads);

 private:
  class Download;

  const uint64_t disk_budget_;
  ThreadPool& waiters_;
};

}  // namespace fastread
