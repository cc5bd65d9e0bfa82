#include "engine/rounds.h"

#include <utility>

#include "engine/routing.h"
#include "engine/transfer.h"
#include "store/process.h"

namespace fastread {
namespace {

// Enough to fill a fast link for a few round trips.
constexpr uint64_t kRemoteRoundBytes = 128 << 20;

}  // namespace

// It starts once the batch has room for its buffers.
class Rounds::Round final : public Transfer {
 public:
  Round(Rounds& rounds, Runtime::Place place, std::span<const MergedRead> reads)
      : Transfer(rounds.request_, place, reads), rounds_(rounds), is_last_(rounds.rest_.empty()) {}

  void start_when_room() noexcept {
    or_give_up([&] {
      request_->batch().reserve(bytes(), [this, held = shared_from_this()] {
        reserved_ = true;
        or_give_up([&] { start(); });
      });
    });
  }

 private:
  void or_give_up(auto attempt) noexcept {
    try {
      attempt();
    } catch (...) {
      request_->fail(std::current_exception());
      claim();  // settles them all, now that the batch has stopped
    }
  }

  Extent::Kind kind_of(size_t item) const { return rounds_.extents_[reads_[item].first].kind; }
  bool is_whole(size_t item) const override { return kind_of(item) != Extent::kRange; }

  void arrived(size_t item, std::exception_ptr error) override {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const ReadError& failure) {
      const bool absent = failure.code == ENOENT && !progress_[item].buffer;
      if (!absent || kind_of(item) != Extent::kWholeIfPresent) throw;
    }
    if (blob_of(item).profile().may_block) verify(item);  // here, to keep the workers free
    ThreadPool& workers = request_->runtime().workers;
    if (rounds_.options_.trivial_use || workers.is_current_thread()) return hand_over(item);
    workers.post(owner(), 1, [this, held = shared_from_this(), item] { hand_over(item); });
  }

  void verify(size_t item) const {
    if (rounds_.options_.verify_first)
      blob_of(item).verify(reads_[item].offset + progress_[item].bytes);
  }

  void hand_over(size_t item) noexcept {
    const MergedRead& read = reads_[item];
    const auto& buffer = progress_[item].buffer;
    const std::span<const std::byte> all(buffer.get(), progress_[item].bytes);
    const bool whole = is_whole(item);
    try {
      if (!stopped() && !blob_of(item).profile().may_block) verify(item);
      for (const Extent& extent : rounds_.extents_.subspan(read.first, read.count)) {
        if (stopped()) break;
        const auto own = whole ? all : all.subspan(extent.offset - read.offset, extent.bytes);
        rounds_.use_({extent, own, buffer});
      }
    } catch (...) {
      request_->fail(std::current_exception());
    }
    if (whole) request_->fetch().drop(read.blob);
    release(item);
  }

  void release(size_t item) override {
    progress_[item].buffer.reset();
    const bool draining = --unreleased_ <= request_->runtime().workers.size();
    // Huge chunks are not worth holding twice as many of.
    if (draining && !is_last_ && bytes() / count() < BatchState::kBufferBytes) make_way();
    settle();
  }

  void make_way() noexcept {
    if (made_way_.exchange(true)) return;
    if (reserved_) request_->batch().release(bytes());
    if (!is_last_) rounds_.start_next_on_worker();
  }

  void conclude() noexcept override {
    make_way();
    rounds_.finish();
  }

  Rounds& rounds_;
  const bool is_last_;
  std::atomic<size_t> unreleased_ = count();
  std::atomic<bool> reserved_ = false, made_way_ = false;
};

void Rounds::start_next() noexcept {
  std::shared_ptr<Round> round;
  try {
    if (!rest_.empty() && !request_.stopped()) {
      const auto reads = take_round();
      const auto place =
          place_of(request_.runtime(), request_.fetch().blobs(), reads, options_.preloading);
      auto made = std::make_shared<Round>(*this, place, reads);
      request_.fetch().watch(made);
      round = std::move(made);
    }
  } catch (...) {
    request_.fail(std::current_exception());
  }
  if (!round) return finish();
  if (!rest_.empty()) ++unfinished_;
  round->start_when_room();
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
