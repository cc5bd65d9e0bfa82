#include "store/uring_backend.h"

#include <algorithm>

namespace fastread {
namespace {

// Either takes a ring's thread a millisecond or two in the kernel, which is worth waking another.
constexpr size_t kReadsPerRing = 128;
constexpr uint64_t kBytesPerRing = 2 << 20;

}  // namespace

void UringBackend::start(std::shared_ptr<ReadSet> reads) {
  const RingJob job{reads, kind_ == BackendKind::kDirect, &workers_, &waiters_};
  const size_t worthwhile = reads->count() / kReadsPerRing + reads->bytes() / kBytesPerRing;
  const size_t width = std::clamp<size_t>(worthwhile, 1, std::min(reads->count(), rings_.size()));
  const size_t first = next_ring_.fetch_add(width, std::memory_order_relaxed);
  const auto ring = [&](size_t i) -> RingThread& { return rings_[(first + i) % rings_.size()]; };
  ring(0).post(job);
  try {
    for (size_t i = 1; i < width; ++i) ring(i).post(job);
  } catch (const std::bad_alloc&) {
    // The first ring will do them all.
  }
}

}  // namespace fastread
