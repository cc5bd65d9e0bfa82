#include "engine/transfers.h"

#include "store/process.h"

namespace fastread {
namespace {

// With large reads, fewer threads fill the device's queue, and their buffers stay bounded.
constexpr uint64_t kBytesInFlight = 16 << 20;

}  // namespace

Transfer::Transfer(Request& request, Runtime::Place place, std::span<const MergedRead> reads)
    : ReadSet(reads.size()),
      request_(request.shared_from_this()),
      blobs_(request.fetch().blobs()),
      reads_(reads.begin(), reads.end()),
      progress_(count()),
      place_(place),
      bytes_(total_bytes(reads)),
      depth_(std::min(count(), blobs_.profile().depth)) {}

Outstanding Transfer::outstanding() const {
  Outstanding left;
  for (size_t item = 0; item < count(); ++item) {
    if (!progress_[item].ended && left.reads++ == 0) left.path = blob_of(item).name();
  }
  return left;
}

size_t Transfer::width() const {
  const uint64_t filling = kBytesInFlight * count() / (bytes_ + 1);
  return std::min<uint64_t>(depth_,
                            std::max<uint64_t>(request_->runtime().workers.size(), filling));
}

Read Transfer::begin(size_t item) {
  if (in_flight_++ == 0) busy_ns_ -= now_ns();
  const Blob& blob = blob_of(item);
  if (!is_whole(item)) {
    progress_[item].bytes = reads_[item].bytes;
    return {&blob, reads_[item].offset, destination(item)};
  }
  if (blob.as_remote()) return {.blob = &blob, .offset = 0, .into = {}, .whole = true};
  blob.open();
  return {&blob, 0, make_room(item, blob.size())};
}

void Transfer::end(size_t item, BackendKind used, std::exception_ptr error) noexcept {
  if (--in_flight_ == 0) busy_ns_ += now_ns();
  progress_[item].ended.store(true, std::memory_order_relaxed);
  if (!error) request_->counters().add_reads(used, 1, progress_[item].bytes);
  std::exception_ptr failure;
  try {
    return arrived(item, std::move(error));
  } catch (...) {
    failure = std::current_exception();
  }
  request_->fail(std::move(failure));
  release(item);
}

std::span<std::byte> Transfer::make_room(size_t item, uint64_t bytes) {
  if (bytes > memory_limit()) throw ReadError(EFBIG, blob_of(item).name());
  progress_[item].buffer.reset(new std::byte[bytes]);
  progress_[item].bytes = bytes;
  return {progress_[item].buffer.get(), bytes};
}

void Transfer::release(size_t item) {
  progress_[item].buffer.reset();
  settle();
}

void Transfer::finished() noexcept {
  if (in_flight_ == 0) request_->counters().read_ns += busy_ns_;
  conclude();
}

std::span<std::byte> RunTransfer::destination(size_t item) {
  const MergedRead& read = reads_[item];
  const Run& first = runs_[read.first];
  const bool fills_read = first.count == 1 && first.bytes == read.bytes;
  return fills_read && out_ ? std::span(out_ + first.target, read.bytes)
                            : Transfer::destination(item);
}

void RunTransfer::arrived(size_t item, std::exception_ptr error) {
  if (error) std::rethrow_exception(error);
  const MergedRead& read = reads_[item];
  const auto forced = request_->runtime().forced_backend;
  if (out_) {
    const auto runs = runs_.subspan(read.first, read.count);
    const std::byte* buffer = progress_[item].buffer.get();
    const std::byte* bytes = buffer ? buffer : out_ + runs[0].target;
    for (const Run& run : runs.subspan(buffer ? 0 : 1)) {
      copy_run(run, bytes + (run.offset - read.offset), out_);
    }
  } else if (blobs_.all_files() && (!forced || forced == BackendKind::kMmap)) {
    blobs_.file(read.blob).prefault(read.offset, read.bytes);
  }
  release(item);
}

ExtentTransfer::ExtentTransfer(Rounds& rounds, Runtime::Place place,
                               std::span<const MergedRead> reads, bool is_last)
    : Transfer(rounds.request_, place, reads), rounds_(rounds), is_last_(is_last) {}

void ExtentTransfer::start() noexcept {
  const auto or_give_up = [this](auto attempt) {
    try {
      attempt();
    } catch (...) {
      request_->fail(std::current_exception());
      claim();  // settles them all, now that the batch has stopped
    }
  };
  or_give_up([&] {
    request_->batch().reserve(bytes(), [this, or_give_up, held = shared_from_this()] {
      reserved_ = true;
      or_give_up([&] { Transfer::start(); });
    });
  });
}

void ExtentTransfer::arrived(size_t item, std::exception_ptr error) {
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

void ExtentTransfer::verify(size_t item) const {
  if (rounds_.options_.verify_first)
    blob_of(item).verify(reads_[item].offset + progress_[item].bytes);
}

void ExtentTransfer::hand_over(size_t item) noexcept {
  const MergedRead& read = reads_[item];
  const auto& buffer = progress_[item].buffer;
  const std::span<const std::byte> all(buffer.get(), progress_[item].bytes);
  const bool whole = is_whole(item);
  try {
    if (!stopped() && !blob_of(item).profile().may_block) verify(item);
    for (const Extent& extent : rounds_.extents_.subspan(read.first, read.count)) {
      if (stopped()) break;
      rounds_.use_(
          {extent, whole ? all : all.subspan(extent.offset - read.offset, extent.bytes), buffer});
    }
  } catch (...) {
    request_->fail(std::current_exception());
  }
  if (whole) request_->fetch().drop(read.blob);
  release(item);
}

void ExtentTransfer::release(size_t item) {
  progress_[item].buffer.reset();
  const size_t left = --unreleased_;
  const bool draining = left <= request_->runtime().workers.size();
  // Huge chunks are not worth holding twice as many of.
  if (draining && !is_last_ && bytes() / count() < BatchState::kBufferBytes) make_way();
  settle();
}

void ExtentTransfer::make_way() noexcept {
  if (made_way_.exchange(true)) return;
  if (reserved_) request_->batch().release(bytes());
  if (!is_last_) rounds_.start_next_on_worker();
}

void ExtentTransfer::conclude() noexcept {
  make_way();
  rounds_.finish();
}

}  // namespace fastread
