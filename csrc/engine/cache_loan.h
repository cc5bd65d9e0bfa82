// Part of an engine's cache budget, taken for memory that is held elsewhere.
//
// Ownership: it holds the runtime, and gives the bytes back when it is destroyed. Threads: any.
#pragma once

#include "engine/engine.h"

namespace fastread {

class CacheLoan {
 public:
  CacheLoan(Engine& engine, uint64_t bytes) : runtime_(engine.runtime()), bytes_(bytes) {
    runtime_->cache.lend(bytes_);
  }
  CacheLoan(const CacheLoan&) = delete;
  CacheLoan& operator=(const CacheLoan&) = delete;
  ~CacheLoan() { runtime_->cache.take_back(bytes_); }

 private:
  const std::shared_ptr<Runtime> runtime_;
  const uint64_t bytes_;
};

}  // namespace fastread
