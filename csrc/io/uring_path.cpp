#include "io/uring_path.h"

#include <algorithm>

namespace fastread {
namespace {

// Either takes a ring's thread a millisecond or two in the kernel, which is worth waking another.
constexpr size_t kReadsPerRing = 128;
constexpr uint64_t kBytesPerRing = 2 << 20;

}  // namespace

void UringPath::run(std::shared_ptr<ReadSet> reads) {
  const bool direct = kind_ == PathKind::kDirect;
  const size_t worthwhile = reads->count() / kReadsPerRing + reads->bytes() / kBytesPerRing;
  const size_t width = std::min({worthwhile, reads->count(), rings_.size()});
  if (!rings_[0].post(reads, direct)) std::rethrow_exception(rings_[0].refusal());
  try {
    for (size_t ring = 1; ring < width; ++ring) rings_[ring].post(reads, direct);
  } catch (const std::bad_alloc&) {
    // The first ring will do them all.
  }
}

}  // namespace fastread
