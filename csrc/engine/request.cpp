#include "engine/request.h"

#include <algorithm>
#include <utility>

namespace fastread {
namespace {

constexpr uint64_t kBytesPerThread = 256 << 10;  // copying them takes as long as waking one does
constexpr uint64_t kMaxSliceBytes = 2 << 20;
constexpr uint64_t kBytesPerCall = 16 << 10;  // copied in the time that looking up a path takes

// Unwinds a request whose batch has stopped. The reason is kept elsewhere.
struct Stopped {};

class Slices : public Work {
 public:
  Slices(Request& request, size_t count, size_t items, std::function<void(size_t, size_t)>& work)
      : Work(count), request_(request.shared_from_this()), items_(items), work_(work) {}

  // The helpers start at the other end. A recycled output is then written by the cores that wrote
  // it last time, and whose caches still hold it.
  void take_part(bool helping) noexcept {
    while (claim()) {
      const size_t slice = helping ? count() - ++taken_from_back_ : taken_from_front_++;
      try {
        work_(slice * items_ / count(), (slice + 1) * items_ / count());
      } catch (...) {
        request_->fail(std::current_exception());
      }
      settle();
    }
  }

 private:
  bool stopped() const override { return request_->stopped(); }
  void finished() noexcept override { request_->end_stage(); }

  const std::shared_ptr<Request> request_;
  const size_t items_;
  const std::function<void(size_t, size_t)>& work_;
  size_t taken_from_front_ = 0;
  std::atomic<size_t> taken_from_back_ = 0;
};

void resume_on(ThreadPool& pool, Request& request, std::coroutine_handle<> coroutine) {
  const auto held = request.shared_from_this();  // and so the pool, until post() has returned
  pool.post(&request, 1, [coroutine] { coroutine.resume(); });
}

}  // namespace

// A coroutine that nobody awaits.
struct Request::Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

struct Request::MoveTo : std::suspend_always {
  void await_suspend(std::coroutine_handle<> coroutine) { resume_on(pool, request, coroutine); }

  ThreadPool& pool;
  Request& request;
};

struct Request::StageEnd : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> coroutine) {
    request.after_stage_ = coroutine;
    request.one_arrived_ = false;
    start();
    return !request.one_arrived_.exchange(true);
  }

  Request& request;
  std::function<void()>& start;
};

void Request::launch(std::shared_ptr<BatchState> batch, bool caller_helps) noexcept {
  batch_ = std::move(batch);
  try {
    drive(shared_from_this(), caller_helps && is_quick() && !fetch_.blobs().may_block());
  } catch (...) {
    finish(std::current_exception());
  }
}

Request::Detached Request::drive([[maybe_unused]] std::shared_ptr<Request> self, bool on_caller) {
  try {
    if (!on_caller) co_await MoveTo{{}, runtime_->workers, *this};
    throw_if_stopped();
    co_await read();
  } catch (const Stopped&) {
  } catch (...) {
    fail(std::current_exception());
  }
  // Also after an error: that a blob was rewritten explains it better than a bad stream does.
  std::exception_ptr error = std::exchange(error_, nullptr);
  if (error || !stopped()) {
    failed_ = false;
    verifying_ = true;
    try {
      if (fetch_.may_block_in_verify()) co_await MoveTo{{}, runtime_->waiters, *this};
      co_await fetch_.verify();
    } catch (...) {
      fail(std::current_exception());
    }
  }
  if (error_) error = std::exchange(error_, nullptr);
  finish(std::move(error));
}

void Request::finish(std::exception_ptr error) noexcept {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const ReadError& shared) {  // as by all the requests that waited for one signature
    ReadError failure = shared;
    if (failure.dataset.empty()) failure.dataset = name_for(failure);
    // A download that was cancelled must not hide the other request's error that stopped it.
    error = failure.code == ECANCELED ? nullptr : std::make_exception_ptr(failure);
  } catch (...) {
    // Other errors are about no blob.
  }
  fetch_.close();  // so that a close() straight after the batch really closes the files
  batch_->finish_one(std::move(error));
}

void Request::fail(std::exception_ptr error) noexcept {
  if (!failed_.exchange(true)) error_ = std::move(error);
  batch_->stop();
}

void Request::throw_if_stopped() const {
  if (stopped()) throw Stopped();
}

Task Request::stage(std::function<void()> start) {
  co_await StageEnd{{}, *this, start};
  throw_if_stopped();
}

void Request::end_stage() noexcept {
  if (!one_arrived_.exchange(true)) return;
  try {  // not on a thread whose job is to keep the storage busy
    ThreadPool& workers = runtime_->workers;
    if (!workers.is_current_thread()) return resume_on(workers, *this, after_stage_);
  } catch (...) {
    fail(std::current_exception());
  }
  after_stage_.resume();
}

Task Request::share(size_t items, uint64_t bytes, std::function<void(size_t, size_t)> work) {
  // Two slices for each thread. With many small ones, two threads passed cache lines back and forth
  // so much that they were no faster than one.
  ThreadPool& workers = runtime_->workers;
  const uint64_t shared =
      bytes < 2 * kBytesPerThread || workers.size() == 1 ? 1 : 2 * workers.size();
  const size_t count = std::min<uint64_t>(std::max(shared, bytes / kMaxSliceBytes), items);
  if (count <= 1) co_return work(0, items);

  const auto slices = std::make_shared<Slices>(*this, count, items, work);
  const size_t width = std::min({count, workers.size(), size_t{bytes / kBytesPerThread}});
  co_await stage([&] {
    if (width > 1) workers.post(this, width - 1, [slices] { slices->take_part(/*helping=*/true); });
    slices->take_part(/*helping=*/false);
  });
}

Task Request::share_calls(size_t items, bool may_block, std::function<void(size_t, size_t)> work) {
  if (!may_block || items == 0) co_return co_await share(items, items * kBytesPerCall, work);
  const auto slices = std::make_shared<Slices>(*this, items, items, work);
  ThreadPool& waiters = runtime_->waiters;
  co_await stage([&] {
    waiters.post(this, std::min(items, waiters.size()),
                 [slices] { slices->take_part(/*helping=*/true); });
  });
}

}  // namespace fastread
