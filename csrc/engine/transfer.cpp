#include "engine/transfer.h"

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
      bytes_(total_bytes(reads)) {}

Outstanding Transfer::outstanding() const {
  Outstanding left;
  for (size_t item = 0; item < count(); ++item) {
    if (!progress_[item].ended && left.reads++ == 0) left.path = blob_of(item).name();
  }
  return left;
}

size_t Transfer::width() const {
  const uint64_t filling = kBytesInFlight * count() / (bytes_ + 1);
  const size_t threads = std::max<uint64_t>(request_->runtime().workers.size(), filling);
  return std::min({count(), blobs_.profile().depth, threads});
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

}  // namespace fastread
