#include "engine/engine.h"

#include <algorithm>
#include <system_error>

#include "io/process.h"

namespace fastread {
namespace {

// Reads in flight without io_uring: enough for an SSD, or for a network's latency.
constexpr size_t kWaiters = 64;

}  // namespace

Runtime::Runtime(const EngineOptions& options)
    : forced_path(options.forced_path),
      cache(options.cache_bytes),
      workers(ThreadPool::Role::kComputing, options.threads),
      waiters(ThreadPool::Role::kWaiting, std::max(kWaiters, options.threads)) {}

IoPath& Runtime::path_for(Place place) {
  if (forced_path == PathKind::kMmap) return mapped_;
  if (forced_path == PathKind::kUring) {
    if (UringPath* ring = uring()) return *ring;
    std::rethrow_exception(uring_refusal_);
  }
  if (place == Place::kPageCache) return resident_pread_;
  if (place == Place::kLocalDevice && !forced_path) {
    if (UringPath* ring = uring(); ring && ring->working()) return *ring;
  }
  return waiting_pread_;
}

UringPath* Runtime::uring() {
  std::lock_guard lock(uring_mutex_);
  if (!uring_ && !uring_refusal_) {
    try {
      uring_.emplace();
    } catch (const std::system_error&) {
      uring_refusal_ = std::current_exception();
    }
  }
  return uring_ ? &*uring_ : nullptr;
}

Engine::Engine(EngineOptions options) : options_(options) {
  if (options.forced_path) runtime()->path_for(Runtime::Place::kLocalDevice);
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

void Engine::forget(const Dataset& dataset) {
  std::unordered_set<uint64_t> arrays;
  for (size_t member = 0; member < dataset.stack().size(); ++member) {
    arrays.insert(dataset.part(member).id);
  }
  runtime()->cache.forget(arrays);
}

// Leaked on purpose: its threads are gone, and may have taken its locks with them.
void Engine::leave_parents_runtime() {
  if (generation_ != fork_generation()) static_cast<void>(runtime_.release());
}

}  // namespace fastread
