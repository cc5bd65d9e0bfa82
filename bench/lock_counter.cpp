// For LD_PRELOAD: counts how often each mutex is locked. Any thread may call it.
#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace {

constexpr size_t kSlots = 65521;  // by address; a prime, so that few mutexes share one
std::atomic<int64_t> counts[kSlots];

}  // namespace

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  using Lock = int(pthread_mutex_t*);
  static constinit std::atomic<Lock*> lock = nullptr;
  if (!lock) lock = reinterpret_cast<Lock*>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  counts[reinterpret_cast<uintptr_t>(mutex) % kSlots].fetch_add(1, std::memory_order_relaxed);
  return lock.load()(mutex);
}

// Since the last call: of all mutexes, and of the busiest.
extern "C" void take_lock_counts(int64_t* all, int64_t* busiest) {
  *all = *busiest = 0;
  for (auto& slot : counts) {
    const int64_t count = slot.exchange(0);
    *all += count;
    *busiest = std::max(*busiest, count);
  }
}
