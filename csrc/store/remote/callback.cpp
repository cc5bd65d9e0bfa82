#include "store/remote/callback.h"

#include <condition_variable>
#include <utility>

#include "store/errors.h"
#include "store/process.h"

namespace fastread {
namespace {

struct CallQueue {
  template <class Change>
  void update(Change change) {
    std::lock_guard lock(mutex);
    change(calls);
    filled.notify_one();
  }

  std::mutex mutex;
  std::condition_variable filled;
  Calls calls;
};

}  // namespace

Callback::~Callback() {
  of_this_process<CallQueue>().update([&](Calls& calls) { calls.released.push_back(handle_); });
}

void Call::fail(int errno_code, const std::string& cause) const {
  done({}, std::make_exception_ptr(ReadError(errno_code, cause, name)));
}

void queue_call(Call call) {
  of_this_process<CallQueue>().update(
      [&](Calls& calls) { calls.waiting.push_back(std::move(call)); });
}

Calls take_calls() {
  CallQueue& queue = of_this_process<CallQueue>();
  std::unique_lock lock(queue.mutex);
  queue.filled.wait(lock,
                    [&] { return !queue.calls.waiting.empty() || !queue.calls.released.empty(); });
  return std::exchange(queue.calls, {});
}

}  // namespace fastread
