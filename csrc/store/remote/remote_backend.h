// The backend for sets with a remote blob in them. A read comes from the disk cache if it is there.
// Otherwise it becomes one request, or several if it is large, and what they bring is kept.
//
// Ownership and threads: as backend.h says. The set keeps the pool until its reads have ended.
#pragma once

#include "store/backend.h"
#include "store/thread_pool.h"

namespace fastread {

// A budget of 0 leaves the disk cache alone.
void start_remote_reads(ThreadPool& waiters, uint64_t disk_budget, std::shared_ptr<ReadSet> reads);

}  // namespace fastread
