// Threads that start when they are needed, and can be replaced when they are stuck.
//
// Ownership: the pool owns each task until it has run. Destroying the pool waits for nothing: its
// threads finish the queue and exit.
// Threads: any, the pool's own included.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

namespace fastread {

class ThreadPool {
 public:
  // A computing thread never preempts the one that wakes it, which would hold up a `submit` for as
  // long as the batch takes. A waiting thread should, to keep the storage busy.
  enum class Role { kComputing, kWaiting };

  ThreadPool(Role role, size_t size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  size_t size() const;
  bool is_current_thread() const;

  // Runs `task`, which must not throw, on up to `width` threads at once. The copies are meant to
  // share a supply of work: once one returns, no more start. `owner` is a tag for
  // replace_threads_of(). Throws only if the pool has no thread and can't start one; then the task
  // never runs.
  void post(const void* owner, size_t width, std::function<void()> task);

  // Stops counting the threads that now work for `owner`, so that others start in their place, up
  // to a cap. They exit if their task ever returns.
  void replace_threads_of(const void* owner);

 private:
  class State;
  std::shared_ptr<State> state_;
};

// A short busy wait. Sleeping and being woken takes longer than the rest of a warm batch does, so a
// thread that expects news soon polls first.
template <class Ready>
void spin_until(Ready ready) {
  constexpr std::chrono::microseconds kLongest(80);
  const auto deadline = std::chrono::steady_clock::now() + kLongest;
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace fastread
