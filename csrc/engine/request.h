// One source's share of a batch. A kind of request overrides read(), and there awaits one stage
// after another: those of fetch(), and share() for computing. files_request.cpp is a short example.
//
// A stage throws once the batch has failed or been cancelled, but only when nothing of it is still
// in flight. So it may borrow the coroutine's variables. After read(), the blobs are verified.
//
// Ownership: a request keeps itself and its blobs until it finishes, and then no longer touches
// its output. A result that it owns may be taken from then on.
// Threads: read() runs on the workers, one at a time, or starts on the caller. The rest: any.
#pragma once

#include <functional>
#include <memory>

#include "engine/batch_state.h"
#include "engine/counters.h"
#include "engine/engine.h"
#include "engine/fetch.h"

namespace fastread {

class Request : public std::enable_shared_from_this<Request> {
 public:
  // `blobs` may alias whatever else the request has to keep until it finishes.
  explicit Request(std::shared_ptr<const BlobSet> blobs = std::make_shared<BlobSet>())
      : fetch_(*this, std::move(blobs)) {}
  virtual ~Request() = default;

  // The submission calls these two in turn, so a constructor has no runtime(), counters() or
  // batch().
  void assign(std::shared_ptr<Runtime> runtime, std::shared_ptr<Counters> counters) {
    runtime_ = std::move(runtime);
    counters_ = std::move(counters);
  }
  // With `caller_helps`, small work on resident data is done before this returns.
  void launch(std::shared_ptr<BatchState> batch, bool caller_helps) noexcept;

  Runtime& runtime() const { return *runtime_; }
  Counters& counters() const { return *counters_; }
  BatchState& batch() const { return *batch_; }
  Fetch& fetch() { return fetch_; }

  bool stopped() const { return verifying_ ? failed_.load() : batch_->stopped(); }
  // Keeps the first error, and stops the whole batch.
  void fail(std::exception_ptr error) noexcept;

  // A stage that calls `work`, which may throw, for slices of `items` things. They take as long in
  // all as copying `bytes` does. This thread takes part, and the workers too if that pays.
  Task share(size_t items, uint64_t bytes, std::function<void(size_t first, size_t end)> work);

  // The same for things that each take a system call or, if they `may_block`, a round trip.
  Task share_calls(size_t items, bool may_block, std::function<void(size_t, size_t)> work);

  // A stage of any other kind. `start` leads to one call of end_stage(), on any thread that holds
  // the request, unless it throws with nothing in flight.
  Task stage(std::function<void()> start);
  void end_stage() noexcept;

 protected:
  virtual Task read() = 0;
  // Whether the caller may start read() itself. It can't see Ctrl-C meanwhile.
  virtual bool is_quick() const { return false; }
  // The name of the array or column that an error is about.
  virtual std::string name_for(const ReadError&) const { return ""; }

 private:
  struct Detached;
  struct MoveTo;
  struct StageEnd;

  Detached drive(std::shared_ptr<Request> self, bool on_caller);
  void finish(std::exception_ptr error) noexcept;
  void throw_if_stopped() const;

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Counters> counters_;
  std::shared_ptr<BatchState> batch_;
  Fetch fetch_;

  std::coroutine_handle<> after_stage_;
  // Of the thread that started the stage and the one that ends it, the later goes on.
  std::atomic<bool> one_arrived_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  bool verifying_ = false;
};

}  // namespace fastread
