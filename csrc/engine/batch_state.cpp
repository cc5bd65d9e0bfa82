#include "engine/batch_state.h"

#include "store/thread_pool.h"

namespace fastread {

void BatchState::reserve(uint64_t bytes, std::function<void()> start) {
  std::unique_lock lock(mutex_);
  waiting_.emplace_back(bytes, std::move(start));
  start_waiting(std::move(lock));
}

void BatchState::release(uint64_t bytes) noexcept {
  std::unique_lock lock(mutex_);
  reserved_ -= bytes;
  start_waiting(std::move(lock));
}

void BatchState::start_waiting(std::unique_lock<std::mutex> lock) noexcept {
  decltype(waiting_) admitted;
  while (!waiting_.empty() && (reserved_ < kBufferBytes || stopped())) {
    reserved_ += waiting_.front().first;
    admitted.splice(admitted.end(), waiting_, waiting_.begin());
  }
  lock.unlock();
  for (const auto& [bytes, start] : admitted) start();
}

void BatchState::finish_one(std::exception_ptr error) {
  std::unique_lock lock(mutex_);
  if (error) stop();
  if (!error_) error_ = std::move(error);
  if (--unfinished_ > 0) return;
  lock.unlock();
  all_finished_.notify_all();
}

bool BatchState::wait(std::chrono::nanoseconds timeout) {
  spin_until([&] { return finished(); });
  if (finished()) return true;
  std::unique_lock lock(mutex_);
  return all_finished_.wait_for(lock, timeout, [&] { return finished(); });
}

}  // namespace fastread
