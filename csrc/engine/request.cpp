#include "engine/request.h"

#include "store/spin.h"

namespace fastread {

void Outcome::finish_one(std::exception_ptr error) {
  std::unique_lock lock(mutex_);
  if (error) stop();
  if (!error_) error_ = std::move(error);
  if (--unfinished_ > 0) return;
  lock.unlock();
  all_finished_.notify_all();
}

bool Outcome::wait(std::chrono::nanoseconds timeout) {
  spin_until([&] { return finished(); });
  if (finished()) return true;
  std::unique_lock lock(mutex_);
  return all_finished_.wait_for(lock, timeout, [&] { return finished(); });
}

void Request::launch(std::shared_ptr<Outcome> outcome, bool caller_helps) noexcept {
  outcome_ = std::move(outcome);
  try {
    start(caller_helps);
  } catch (...) {
    finish(std::current_exception());
  }
}

void Request::fail(std::exception_ptr error) noexcept {
  if (!failed_.test_and_set()) error_ = std::move(error);
  outcome_->stop();
}

}  // namespace fastread
