// A coroutine, so that work which waits for other threads reads from top to bottom.
//
// Ownership: a Task owns its frame. It starts when it is awaited, which must happen once, and
// rethrows there whatever it threw. Its reference arguments must outlive that co_await.
// Threads: after any co_await, a coroutine may be on another thread. GCC 12 can destroy a lambda
// twice if it is made within a co_await expression, so those must capture by reference only.
#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <utility>

namespace fastread {

class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct promise_type {
    struct Exit : std::suspend_always {
      void await_suspend(Handle task) noexcept {
        if (task.promise().one_arrived.exchange(true)) task.promise().caller.resume();
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    Exit final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller;
    // Of the thread that started the task and the one that ends it, the later goes on.
    std::atomic<bool> one_arrived = false;
    std::exception_ptr error;
  };

  // Clang 14 moves a coroutine's result.
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const { return false; }
  bool await_suspend(std::coroutine_handle<> caller) const {
    handle_.promise().caller = caller;
    handle_.resume();
    return !handle_.promise().one_arrived.exchange(true);
  }
  void await_resume() const {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
  }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace fastread
