#include "engine/submission.h"

#include <system_error>
#include <utility>

namespace fastread {

void Submission::start(bool caller_helps) {
  started_.assign(unstarted_.begin(), unstarted_.end());
  state_ = std::make_shared<BatchState>(unstarted_.size(), caches_);
  for (const auto& request : std::exchange(unstarted_, {})) request->launch(state_, caller_helps);
}

bool Submission::wait(double seconds) {
  using std::chrono::duration, std::chrono::duration_cast, std::chrono::nanoseconds;
  return finished() || state_->wait(duration_cast<nanoseconds>(duration<double>(seconds)));
}

void Submission::check() const {
  if (state_->error()) std::rethrow_exception(state_->error());
  if (state_->stopped()) {
    throw std::system_error(ECANCELED, std::generic_category(), "the batch was cancelled");
  }
}

void Submission::abandon() {
  if (finished()) return;
  state_->stop();
  replace_stuck_threads();
}

void Submission::replace_stuck_threads() {
  for (const auto& started : started_) {
    if (const auto request = started.lock()) {
      request->runtime().workers.replace_threads_of(request.get());
      request->runtime().waiters.replace_threads_of(request.get());
    }
  }
}

Outstanding Submission::outstanding() const {
  Outstanding total;
  for (const auto& started : started_) {
    if (const auto request = started.lock()) total.add(request->fetch().outstanding());
  }
  return total;
}

}  // namespace fastread
