// The two backends on which a pool's threads each make one blocking read after another: pread, and
// a copy from a mapping.
//
// Ownership: a backend borrows its pool. Threads: as backend.h says.
#pragma once

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

class PooledBackend : public Backend {
 public:
  // `kind` is kPread or kMmap.
  PooledBackend(BackendKind kind, ThreadPool& pool) : kind_(kind), pool_(pool) {}

  void start(std::shared_ptr<ReadSet> reads) override;

 private:
  const BackendKind kind_;
  ThreadPool& pool_;
};

}  // namespace fastread
