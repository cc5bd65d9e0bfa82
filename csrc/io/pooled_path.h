// The two paths on which a pool's threads each make one blocking read after another: pread, and a
// copy from a mapping.
//
// Ownership: a path borrows its pool. Threads: as path.h says.
#pragma once

#include "io/path.h"
#include "io/thread_pool.h"

namespace fastread {

class PooledPath : public IoPath {
 public:
  // `kind` is kPread or kMmap.
  PooledPath(PathKind kind, ThreadPool& pool) : kind_(kind), pool_(pool) {}

  void run(std::shared_ptr<ReadSet> reads) override;

 private:
  const PathKind kind_;
  ThreadPool& pool_;
};

}  // namespace fastread
