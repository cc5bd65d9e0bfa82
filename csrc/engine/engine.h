// The threads, backends and cache that requests run on.
//
// Ownership: a request holds its Runtime, so an Engine may be destroyed with reads in flight.
// Threads: any. A forked child gets a new Runtime, with an empty cache.
#pragma once

#include <memory>
#include <optional>

#include "cache/chunk_cache.h"
#include "store/uring_backend.h"

namespace fastread {

struct EngineOptions {
  size_t threads;
  uint64_t cache_bytes;
  std::optional<BackendKind> forced_backend;
  uint64_t disk_cache_bytes = 0;  // or kTenthOfDisk
};

class Runtime {
 public:
  explicit Runtime(const EngineOptions& options);

  const std::optional<BackendKind> forced_backend;
  const uint64_t disk_cache_bytes;
  ChunkCache cache;
  // Parquet's. Nearly every batch needs the same few, so they stay whatever the cache's budget.
  static constexpr uint64_t kDictionaryBytes = 64 << 20;
  ChunkCache dictionaries{kDictionaryBytes};
  ThreadPool workers;  // one for each CPU: they plan, copy and decode
  ThreadPool waiters;  // many more, since they only wait for the storage

  enum class Place {
    kPageCache,
    kLocalDevice,
    kBeyondMemory,
    kNetworkFilesystem,
    kRemote,
    kNotAFile
  };
  // Starts the forced backend if there is one and it can read such data, else the best for data in
  // such a place. These two throw std::system_error if io_uring is forced and refused.
  void start_reads(Place place, const std::shared_ptr<ReadSet>& reads);
  void check_forced_backend();

 private:
  UringBackend uring_{workers, waiters};
};

class Engine {
 public:
  // Throws std::system_error if io_uring is forced and refused.
  explicit Engine(EngineOptions options);
  ~Engine();

  std::shared_ptr<Runtime> runtime();

 private:
  void leave_parents_runtime();

  const EngineOptions options_;
  // Guarded by process_mutex().
  std::unique_ptr<std::shared_ptr<Runtime>> runtime_;
  uint64_t generation_ = 0;
};

// Part of an engine's cache budget, taken while this lives for memory that is held elsewhere.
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
