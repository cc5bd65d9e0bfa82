#include "engine/engine.h"

#include <algorithm>
#include <system_error>

#include "store/process.h"

namespace fastread {
namespace {

// Reads in flight without io_uring: enough for an SSD, or for a network's latency.
constexpr size_t kWaiters = 64;
// One ring's thread spends its time in the kernel, on some 100,000 reads or 1 GB a second.
constexpr size_t kMaxRings = 4;

}  // namespace

Runtime::Runtime(const EngineOptions& options)
    : forced_backend(options.forced_backend),
      disk_cache_bytes(options.disk_cache_bytes),
      cache(options.cache_bytes),
      workers(ThreadPool::Role::kComputing, options.threads),
      waiters(ThreadPool::Role::kWaiting, std::max(kWaiters, options.threads)) {}

Backend& Runtime::backend_for(Place place) {
  if (place == Place::kRemote) return remote_;
  if (place == Place::kNotAFile) return waiting_pread_;
  if (forced_backend == BackendKind::kMmap) return mapped_;
  if (forced_backend == BackendKind::kUring) {
    if (const auto refusal = rings_refusal()) std::rethrow_exception(refusal);
    return uring_;
  }
  if (place == Place::kPageCache) return resident_pread_;
  if (place == Place::kNetworkFilesystem || forced_backend || rings_refusal())
    return waiting_pread_;
  return place == Place::kBeyondMemory ? direct_ : uring_;
}

std::exception_ptr Runtime::rings_refusal() {
  std::lock_guard lock(rings_mutex_);
  if (rings_.empty() && !refusal_at_start_) {
    try {
      const size_t count = std::min(workers.size(), kMaxRings);
      while (rings_.size() < count) rings_.emplace_back(count);
    } catch (const std::system_error&) {
      if (rings_.empty()) refusal_at_start_ = std::current_exception();
    }
  }
  if (rings_.empty()) return refusal_at_start_;
  for (const RingThread& ring : rings_) {
    if (auto refusal = ring.refusal()) return refusal;
  }
  return nullptr;
}

Engine::Engine(EngineOptions options) : options_(options) {
  if (options.forced_backend) runtime()->backend_for(Runtime::Place::kLocalDevice);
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
