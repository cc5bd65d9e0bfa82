#include "engine/disk_cache_reads.h"

#include <array>

#include "engine/memory_hints.h"
#include "store/fault_guard.h"
#include "store/remote/remote_blob.h"

namespace fastread {
namespace {

// A copy that meets absent pages waits for each in turn, so it looks for that after this many
// bytes, and leaves longer pieces to pread.
constexpr uint64_t kBytesPerFaultCheck = 128 << 10;
// Checksumming, and perhaps decoding, make a byte this much more work than copying it is.
constexpr uint64_t kCopiesPerByte = 2;
constexpr size_t kPiecesAhead = 4;

bool is_range(const Run&) { return true; }
bool is_range(const Extent& extent) { return extent.kind == Extent::kRange; }

uint64_t length_of(const auto& piece) { return piece.end() - piece.offset; }

}  // namespace

const DiskCopy* DiskCacheReads::copy_of(uint32_t blob) const {
  const RemoteBlob* remote = budget_ ? blobs_.blob(blob).as_remote() : nullptr;
  return remote ? remote->disk_copy() : nullptr;
}

template <class Piece, class Serve>
Task DiskCacheReads::serve_resident(std::vector<Piece>& pieces, Serve& serve) {
  install_fault_guard();
  std::vector<uint8_t> served(pieces.size());
  const auto locate = [&](const Piece& piece) {
    const bool is_small = is_range(piece) && length_of(piece) <= kBytesPerFaultCheck;
    const DiskCopy* copy = is_small ? copy_of(piece.blob) : nullptr;
    return copy ? copy->prefetch(piece.offset, length_of(piece)) : DiskCopy::Prefetched{};
  };
  const auto serve_slice = [&](size_t first, size_t end) {
    const long faults = os::major_faults();
    uint64_t count = 0, bytes = 0, checked = 0;
    std::array<DiskCopy::Prefetched, kPiecesAhead> starts;
    for (size_t i = first, ahead = first; i < end && !request_.stopped(); ++i) {
      for (; ahead < std::min(end, i + kPiecesAhead); ++ahead) {
        starts[ahead % kPiecesAhead] = locate(pieces[ahead]);
      }
      if (i + 1 < end) prefetch_into_l2(starts[(i + 1) % kPiecesAhead].blocks);
      const Piece& piece = pieces[i];
      const DiskCopy::Prefetched& start = starts[i % kPiecesAhead];
      if (!start.segment) continue;
      served[i] = serve(*copy_of(piece.blob), piece, start);
      count += served[i], bytes += served[i] * length_of(piece);
      if ((checked += length_of(piece) + kSmallestPageBytes) < kBytesPerFaultCheck) continue;
      if (os::major_faults() != faults) break;
      checked = 0;
    }
    request_.counters().add_reads(BackendKind::kDiskCache, count, bytes);
  };
  uint64_t work = 0;
  for (const Piece& piece : pieces) work += kCopiesPerByte * length_of(piece);
  co_await request_.share(pieces.size(), work, std::ref(serve_slice));
  std::erase_if(pieces, [&](const Piece& piece) { return served[&piece - pieces.data()]; });
  blobs_.note_disk_cache_served_all(pieces.empty());
}

Task DiskCacheReads::copy_resident(std::vector<Run>& runs, std::byte* out) {
  const auto serve = [&](const DiskCopy& copy, const Run& run, const auto& start) {
    return run.count == 1 &&
           copy.copy_from_mapping(run.offset, {out + run.target, run.bytes}, start);
  };
  if (budget_) co_await serve_resident(runs, serve);
}

Task DiskCacheReads::use_resident(std::vector<Extent>& extents, const Fetch::Use& use) {
  const auto serve = [&](const DiskCopy& copy, const Extent& extent, const auto& start) {
    const std::shared_ptr<std::byte[]> buffer(new std::byte[extent.bytes]);
    const std::span bytes(buffer.get(), extent.bytes);
    if (!copy.copy_from_mapping(extent.offset, bytes, start)) return false;
    use({extent, bytes, buffer});
    return true;
  };
  if (budget_) co_await serve_resident(extents, serve);
}

template <class Piece>
void DiskCacheReads::leave_out_unkept(std::vector<Piece>& pieces) const {
  std::erase_if(pieces, [&](const Piece& piece) {
    const RemoteBlob* blob = blobs_.blob(piece.blob).as_remote();
    if (!blob || (budget_ && !blob->is_open())) return false;
    const DiskCopy* copy = copy_of(piece.blob);
    const uint64_t bytes = is_range(piece) ? length_of(piece) : blob->size();
    return !copy || request_.stopped() || copy->holds(piece.offset, bytes) ||
           !copy->reserve(piece.offset, bytes, budget_);
  });
}

template <class Piece>
std::vector<MergedRead> DiskCacheReads::coalesce(std::vector<Piece>& pieces,
                                                 MergeLimits limits) const {
  if (!budget_) return fastread::coalesce(std::span(pieces), limits);
  const auto is_missing = [&](const Piece& piece) {
    const DiskCopy* copy = is_range(piece) ? copy_of(piece.blob) : nullptr;
    return !copy || !copy->holds(piece.offset, length_of(piece));
  };
  const std::span cached(std::partition(pieces.begin(), pieces.end(), is_missing), pieces.end());
  const size_t missing = pieces.size() - cached.size();
  auto reads = fastread::coalesce(std::span(pieces).first(missing), limits);
  const MergeLimits within_blocks{DiskCopy::kBlockBytes - 1, kLocalProfile.read_bytes};
  for (MergedRead read : fastread::coalesce(cached, within_blocks)) {
    read.first += missing;
    reads.push_back(read);
  }
  return reads;
}

template void DiskCacheReads::leave_out_unkept(std::vector<Run>&) const;
template void DiskCacheReads::leave_out_unkept(std::vector<Extent>&) const;
template std::vector<MergedRead> DiskCacheReads::coalesce(std::vector<Run>&, MergeLimits) const;
template std::vector<MergedRead> DiskCacheReads::coalesce(std::vector<Extent>&, MergeLimits) const;

}  // namespace fastread
