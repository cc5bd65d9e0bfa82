// What the stages that copy from memory have in common: slices of the work, shared among threads.
//
// Ownership: a stage holds its request; each thread at work holds the stage. Threads: any.
#pragma once

#include <algorithm>

#include "engine/array_request.h"

namespace fastread {

class CopyStage : public Work, public std::enable_shared_from_this<CopyStage> {
 public:
  // Shares out the slices, which hold `bytes` in all. This thread takes part.
  void start(uint64_t bytes) {
    // Waking a thread takes as long as copying this much.
    constexpr uint64_t kBytesPerThread = 512 << 10;
    ThreadPool& workers = request_->runtime().workers;
    const size_t width = std::clamp<uint64_t>(bytes / kBytesPerThread, 1, workers.size());
    if (width > 1) {
      workers.post(request_.get(), width - 1, [stage = shared_from_this()] { stage->work(); });
    }
    work();
  }

 protected:
  // Cuts `items` items into slices of `per_slice`.
  CopyStage(std::shared_ptr<ArrayRequest> request, size_t items, size_t per_slice)
      : Work((items + per_slice - 1) / per_slice),
        request_(std::move(request)),
        items_(items),
        per_slice_(per_slice) {}

  size_t first_of(size_t slice) const { return std::min(slice * per_slice_, items_); }

  // Claims and settles slices until none is left.
  virtual void work() noexcept = 0;

  const std::shared_ptr<ArrayRequest> request_;

 private:
  const size_t items_;
  const size_t per_slice_;
};

// Starts to load the first lines of a copy's source; the processor streams the rest by itself.
inline void prefetch(const std::byte* from, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  constexpr size_t kMaxPrefetchBytes = 512;
  const std::byte* last = from + std::min(bytes, kMaxPrefetchBytes) - 1;
  for (; from < last; from += kLineBytes) __builtin_prefetch(from);
  __builtin_prefetch(last);
}

}  // namespace fastread
