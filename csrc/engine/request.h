// One source's share of a batch, and the outcome that the batch's requests have in common.
//
// Ownership: the work in flight holds its request. Once finish() is called, the request no longer
// touches the output. Threads: any.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <string>

#include "engine/counters.h"
#include "engine/engine.h"

namespace fastread {

class Outcome {
 public:
  explicit Outcome(size_t requests) : unfinished_(requests) {}

  // Asks for no more work to be started.
  void stop() { stopped_ = true; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // The first error is the one that is kept.
  void finish_one(std::exception_ptr error);
  bool finished() const { return unfinished_ == 0; }
  bool wait(std::chrono::nanoseconds timeout);
  // Only once finished().
  const std::exception_ptr& error() const { return error_; }

 private:
  std::atomic<bool> stopped_ = false;
  std::atomic<size_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::exception_ptr error_;
};

struct Outstanding {
  uint64_t reads = 0;
  std::string path;
};

class Request : public std::enable_shared_from_this<Request> {
 public:
  Request(Engine& engine, std::shared_ptr<Counters> counters)
      : runtime_(engine.runtime()), counters_(std::move(counters)) {}
  virtual ~Request() = default;

  // With `caller_helps`, small work on resident data is done before this returns.
  void launch(std::shared_ptr<Outcome> outcome, bool caller_helps) noexcept;
  virtual Outstanding outstanding() const = 0;

  Runtime& runtime() const { return *runtime_; }
  Counters& counters() const { return *counters_; }
  bool stopped() const { return outcome_->stopped(); }
  // Keeps the first error, and stops the whole batch.
  void fail(std::exception_ptr error) noexcept;

 protected:
  // Leads to one call of finish(), unless it throws, in which case nothing may be in flight.
  virtual void start(bool caller_helps) = 0;
  // Only when nothing is in flight.
  bool failed() const { return error_ != nullptr; }
  std::exception_ptr take_error() { return std::move(error_); }
  void finish(std::exception_ptr error) { outcome_->finish_one(std::move(error)); }

 private:
  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<Counters> counters_;
  std::shared_ptr<Outcome> outcome_;
  std::atomic_flag failed_;
  std::exception_ptr error_;
};

}  // namespace fastread
