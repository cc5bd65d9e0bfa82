// What the stages that need no I/O path have in common: slices of the work, shared among threads.
//
// Ownership: a stage holds its request; each thread at work holds the stage. Threads: any.
#pragma once

#include <algorithm>

#include "engine/array_request.h"

namespace fastread {

class SharedStage : public Work, public std::enable_shared_from_this<SharedStage> {
 public:
  // This thread takes part, and the workers join in if there is enough to share.
  void start() {
    const auto stage = shared_from_this();
    ThreadPool& workers = request_->runtime().workers;
    const size_t width = std::min({count(), workers.size(), size_t{bytes_ / kBytesPerThread}});
    if (width > 1)
      workers.post(request_.get(), width - 1, [stage] { stage->work(/*helping=*/true); });
    work(/*helping=*/false);
  }

 protected:
  // There are `items` things to do, which take as long in all as copying `bytes` does.
  SharedStage(std::shared_ptr<ArrayRequest> request, size_t items, uint64_t bytes)
      : Work(slices(items, bytes, request->runtime().workers.size())),
        request_(std::move(request)),
        bytes_(bytes),
        items_(items) {}

  virtual void run(size_t first, size_t end) noexcept = 0;

  const std::shared_ptr<ArrayRequest> request_;
  const uint64_t bytes_;

 private:
  static constexpr uint64_t kBytesPerThread = 256 << 10;  // takes as long as waking one does

  // Two for each thread. With many small ones, two threads passed cache lines back and forth so
  // much that they were no faster than one.
  static size_t slices(size_t items, uint64_t bytes, size_t threads) {
    constexpr uint64_t kMaxSliceBytes = 2 << 20;
    const uint64_t shared = bytes < 2 * kBytesPerThread || threads == 1 ? 1 : 2 * threads;
    return std::min<uint64_t>(std::max(shared, bytes / kMaxSliceBytes), items);
  }

  // The helpers start at the other end. A recycled output is then written by the cores that wrote
  // it last time, and whose caches still hold it.
  void work(bool helping) {
    while (claim()) {
      const size_t slice = helping ? count() - ++taken_from_back_ : taken_from_front_++;
      run(first_of(slice), first_of(slice + 1));
      settle();
    }
  }

  size_t first_of(size_t slice) const { return slice * items_ / count(); }

  const size_t items_;
  size_t taken_from_front_ = 0;
  std::atomic<size_t> taken_from_back_ = 0;
};

}  // namespace fastread
