// The two backends on which a pool's threads each make one blocking read after another: pread, and
// a copy from a mapping.
//
// Ownership and threads: as backend.h says.
#pragma once

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

// `kind` is kPread or kMmap.
void start_pooled_reads(ThreadPool& pool, BackendKind kind, const std::shared_ptr<ReadSet>& reads);

}  // namespace fastread
