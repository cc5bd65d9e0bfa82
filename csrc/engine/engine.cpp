#include "engine/engine.h"

#include <algorithm>

#include "store/pooled_backend.h"
#include "store/process.h"
#include "store/remote/remote_backend.h"

namespace fastread {
namespace {

// Reads in flight without io_uring: enough for an SSD, or for a network's latency.
constexpr size_t kWaiters = 64;

}  // namespace

Runtime::Runtime(const EngineOptions& options)
    : forced_backend(options.forced_backend),
      disk_cache_bytes(options.disk_cache_bytes),
      cache(options.cache_bytes),
      workers(ThreadPool::Role::kComputing, options.threads),
      waiters(ThreadPool::Role::kWaiting, std::max(kWaiters, options.threads)) {}

void Runtime::start_reads(Place place, const std::shared_ptr<ReadSet>& reads) {
  using enum BackendKind;
  if (place == Place::kRemote) return start_remote_reads(waiters, disk_cache_bytes, reads);
  if (place == Place::kNotAFile) return start_pooled_reads(waiters, kPread, reads);
  if (forced_backend == kMmap) return start_pooled_reads(workers, kMmap, reads);
  if (forced_backend == kUring) {
    check_forced_backend();
    return uring_.start(reads, /*direct=*/false);
  }
  if (place == Place::kPageCache) return start_pooled_reads(workers, kPread, reads);
  if (place == Place::kNetworkFilesystem || forced_backend || uring_.refusal()) {
    return start_pooled_reads(waiters, kPread, reads);
  }
  uring_.start(reads, /*direct=*/place == Place::kBeyondMemory);
}

void Runtime::check_forced_backend() {
  if (forced_backend != BackendKind::kUring) return;
  if (const auto refusal = uring_.refusal()) std::rethrow_exception(refusal);
}

Engine::Engine(EngineOptions options) : options_(options) {
  if (options.forced_backend) runtime()->check_forced_backend();
}

Engine::~Engine() { leave_parents_runtime(); }

std::shared_ptr<Runtime> Engine::runtime() {
  std::lock_guard lock(process_mutex());
  leave_parents_runtime();
  if (!runtime_) {
    runtime_ = std::make_unique<std::shared_ptr<Runtime>>(std::make_shared<Runtime>(options_));
    generation_ = fork_generation();
  }
  return *runtime_;
}

// Leaked on purpose: its threads are gone, and may have taken its locks with them.
void Engine::leave_parents_runtime() {
  if (generation_ != fork_generation()) static_cast<void>(runtime_.release());
}

}  // namespace fastread
