#include "engine/rounds.h"

#include <utility>

#include "engine/routing.h"
#include "engine/transfers.h"
#include "store/process.h"

namespace fastread {
namespace {

// Enough to fill a fast link for a few round trips.
constexpr uint64_t kRemoteRoundBytes = 128 << 20;

}  // namespace

void Rounds::start_next() noexcept {
  std::shared_ptr<ExtentTransfer> round;
  try {
    if (!rest_.empty() && !request_.stopped()) {
      const auto reads = take_round();
      const auto place =
          place_of(request_.runtime(), request_.fetch().blobs(), reads, options_.preloading);
      auto made = std::make_shared<ExtentTransfer>(*this, place, reads, /*is_last=*/rest_.empty());
      request_.fetch().watch(made);
      round = std::move(made);
    }
  } catch (...) {
    request_.fail(std::current_exception());
  }
  if (!round) return finish();
  if (!rest_.empty()) ++unfinished_;
  round->start();
}

std::span<const MergedRead> Rounds::take_round() {
  const uint64_t most_bytes = request_.fetch().blobs().any_remote()
                                  ? std::min(kRemoteRoundBytes, memory_limit() / 16)
                                  : BatchState::kBufferBytes;
  const size_t threads = request_.runtime().workers.size();
  size_t count = 0;
  for (uint64_t bytes = 0; count < rest_.size() && (bytes < most_bytes || count < threads);) {
    bytes += rest_[count++].bytes;
  }
  return std::exchange(rest_, rest_.subspan(count)).first(count);
}

void Rounds::start_next_on_worker() noexcept {
  try {  // since it probes the page cache
    request_.runtime().workers.post(&request_, 1,
                                    [this, held = request_.shared_from_this()] { start_next(); });
  } catch (...) {
    request_.fail(std::current_exception());
    finish();
  }
}

void Rounds::finish() noexcept {
  if (--unfinished_ == 0) request_.end_stage();
}

}  // namespace fastread
