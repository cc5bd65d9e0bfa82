#include "store/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <system_error>
#include <utility>

#include "os/os.h"
#include "store/process.h"

namespace fastread {
namespace {

// Each is a stack and a kernel task. Past this, a dead disk just has to be waited for.
constexpr size_t kMaxReplaced = 256;
// Each thread that takes a task wakes this many more: quick to spread, and cheap for the poster.
constexpr size_t kFanOut = 2;

constinit thread_local const void* current_pool = nullptr;

}  // namespace

class ThreadPool::State : public std::enable_shared_from_this<State> {
 public:
  State(Role role, size_t size) : role_(role), size_(size) {}

  size_t size() const { return size_; }

  void post(const void* owner, size_t width, std::function<void()> body) {
    auto task =
        std::make_shared<Task>(Task{owner, std::clamp<size_t>(width, 1, size_), std::move(body)});
    std::unique_lock lock(mutex_);
    if (threads_ == 0) start_worker();
    queue_.push_back(task);
    wanted_ += task->unstarted;
    wake_threads(lock);
  }

  void replace_threads_of(const void* owner) {
    std::unique_lock lock(mutex_);
    for (Worker& worker : workers_) {
      if (worker.owner == owner && !worker.replaced && replaced_ < kMaxReplaced) {
        worker.replaced = true;
        ++replaced_;
      }
    }
    wake_threads(lock);
  }

  void stop() {
    std::lock_guard lock(mutex_);
    stopping_ = true;
    wake_.notify_all();
  }

 private:
  struct Task {
    const void* owner;
    size_t unstarted;
    std::function<void()> body;
  };
  struct Worker {
    const void* owner = nullptr;
    bool replaced = false;
  };

  void start_worker() {
    start_thread(role_ == Role::kComputing ? "fastread-work" : "fastread-pread",
                 [self = shared_from_this()] { self->work(); });
    ++threads_;
    ++on_the_way_;
  }

  // Gets threads under way for the queue, and unlocks.
  void wake_threads(std::unique_lock<std::mutex>& lock) {
    size_t woken = 0;
    for (size_t i = 0; i < kFanOut && on_the_way_ < wanted_; ++i) {
      if (asleep_ > 0) {
        --asleep_, ++wakeups_, ++on_the_way_, ++woken;
      } else if (threads_ - replaced_ < size_) {
        try {
          start_worker();
        } catch (const std::system_error&) {
          break;  // at the process's limit; the threads that there are will do
        }
      }
    }
    lock.unlock();
    while (woken-- > 0) wake_.notify_one();
  }

  void work() {
    current_pool = this;
    if (role_ == Role::kComputing) os::set_batch_scheduling(true);
    std::unique_lock lock(mutex_);
    --on_the_way_;
    const auto worker = workers_.emplace(workers_.end());
    while (wait_for_task(lock)) {
      do_next_task(*worker, lock);
      if (std::exchange(worker->replaced, false) && threads_ - --replaced_ > size_) break;
    }
    workers_.erase(worker);
    --threads_;
    wake_threads(lock);
  }

  bool wait_for_task(std::unique_lock<std::mutex>& lock) {
    if (queue_.empty() && on_the_way_ == 0) {  // so one thread at most
      ++on_the_way_;
      lock.unlock();
      spin_until([&] { return wanted_ > 0; });
      spin_until([&] { return lock.try_lock(); });
      if (!lock) lock.lock();
      --on_the_way_;
    }
    while (queue_.empty()) {
      ++asleep_;
      wake_.wait(lock, [&] { return wakeups_ > 0 || stopping_; });
      if (wakeups_ == 0) {
        --asleep_;
        return false;
      }
      --wakeups_, --on_the_way_;
    }
    return true;
  }

  void do_next_task(Worker& worker, std::unique_lock<std::mutex>& lock) {
    auto task = queue_.front();
    --wanted_;
    if (--task->unstarted == 0) queue_.pop_front();
    worker.owner = task->owner;
    wake_threads(lock);
    task->body();

    lock.lock();
    if (task->unstarted > 0) {  // so it is still at the front
      wanted_ -= std::exchange(task->unstarted, 0);
      queue_.pop_front();
    }
    lock.unlock();
    task.reset();  // may close a file or destroy the pool
    lock.lock();
    worker.owner = nullptr;
  }

  const Role role_;
  const size_t size_;
  std::condition_variable wake_;

  std::mutex mutex_;  // guards everything below
  std::deque<std::shared_ptr<Task>> queue_;
  std::list<Worker> workers_;
  std::atomic<size_t> wanted_ = 0;  // the sum of the queue's `unstarted`; a spinner reads it
  size_t threads_ = 0;
  size_t replaced_ = 0;
  size_t asleep_ = 0;
  size_t wakeups_ = 0;     // sent and not yet taken
  size_t on_the_way_ = 0;  // woken, started or spinning, and yet to look at the queue
  bool stopping_ = false;
};

ThreadPool::ThreadPool(Role role, size_t size) : state_(std::make_shared<State>(role, size)) {}

ThreadPool::~ThreadPool() { state_->stop(); }

size_t ThreadPool::size() const { return state_->size(); }

bool ThreadPool::is_current_thread() const { return current_pool == state_.get(); }

void ThreadPool::post(const void* owner, size_t width, std::function<void()> task) {
  // The task may destroy the pool before this returns.
  std::shared_ptr(state_)->post(owner, width, std::move(task));
}

void ThreadPool::replace_threads_of(const void* owner) { state_->replace_threads_of(owner); }

}  // namespace fastread
