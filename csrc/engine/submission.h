// One batch: its requests, started together and waited for together.
//
// Ownership: the caller keeps every output alive until finished(), even after abandon().
// Threads: one adds and starts; then any may call the rest. In a forked child, a submission of the
// parent's never finishes, and must be neither waited for nor asked what is outstanding.
#pragma once

#include <vector>

#include "engine/request.h"
#include "store/process.h"

namespace fastread {

class Submission {
 public:
  void add(std::shared_ptr<Request> request, Engine& engine, std::shared_ptr<Counters> counters) {
    request->assign(engine.runtime(), std::move(counters));
    unstarted_.push_back(std::move(request));
  }
  // For chunks that will not be wanted again soon, and would only push others out.
  void cache_nothing() { caches_ = false; }

  // With `caller_helps`, small work on resident data is done before this returns.
  void start(bool caller_helps);

  bool inherited() const { return generation_ != fork_generation(); }
  // Whether nothing, in this process, can write to the outputs.
  bool finished() const { return !state_ || state_->finished() || inherited(); }
  bool wait(double seconds);
  // Once finished(): throws the first error, if there was one.
  void check() const;

  // Starts no more reads, and replaces the threads that are in the middle of one.
  void abandon();
  void replace_stuck_threads();
  Outstanding outstanding() const;

 private:
  std::vector<std::shared_ptr<Request>> unstarted_;
  std::vector<std::weak_ptr<Request>> started_;
  std::shared_ptr<BatchState> state_;
  bool caches_ = true;
  uint64_t generation_ = fork_generation();
};

}  // namespace fastread
