#include "engine/routing.h"

#include <algorithm>

#include "engine/counters.h"
#include "store/process.h"

namespace fastread {
namespace {

using Place = Runtime::Place;

// A probe costs about a microsecond, and a wrong guess a hundred for each page that is missing.
constexpr size_t kProbesWhenTrusted = 1;
constexpr size_t kProbesInDoubt = 16;
constexpr size_t kMaxProbes = 128;
constexpr uint64_t kBytesPerProbe = 1 << 20;

bool beyond_memory(const BlobSet& blobs) { return blobs.file_bytes() > memory_limit(); }

// The place of the `i`th of `count` samples, evenly spread among `total`.
size_t spread(size_t i, size_t count, size_t total) { return (2 * i + 1) * total / (2 * count); }

// The worst that `count` evenly spread probes find.
template <class Piece>
Residency probe(const BlobSet& blobs, std::span<const Piece> pieces, size_t count) {
  count = std::min({count, pieces.size(), kMaxProbes});
  for (size_t i = 0; i < count; ++i) {
    const Piece& piece = pieces[spread(i, count, pieces.size())];
    const Residency found = blobs.file(piece.blob).residency(piece.offset + piece.bytes / 2);
    if (beyond_memory(blobs)) blobs.page_cache_policy().note_probe(found == Residency::kResident);
    if (found != Residency::kResident) return found;
  }
  return Residency::kResident;
}

// For `pieces` of `bytes` in all, which a probe has found absent.
Place place_of_absent(const BlobSet& blobs, size_t pieces, uint64_t bytes, bool preloading) {
  if (preloading || !beyond_memory(blobs)) return Place::kLocalDevice;
  const bool futile = blobs.page_cache_policy().cache_is_futile(memory_limit());
  blobs.page_cache_policy().note_fetch(
      std::max(bytes, pieces * kSmallestPageBytes));  // the cache holds pages
  return futile ? Place::kBeyondMemory : Place::kLocalDevice;
}

// Where the kind of the blobs, or a forced backend, leaves nothing for a probe to decide.
std::optional<Place> known_place(const Runtime& runtime, const BlobSet& blobs) {
  if (blobs.any_remote()) return Place::kRemote;
  if (!blobs.all_files()) return Place::kNotAFile;
  // Never mapped unless that is forced: a page fault that is stuck holds the address space.
  if (blobs.profile().may_block) return Place::kNetworkFilesystem;
  if (runtime.forced_backend && runtime.forced_backend != BackendKind::kPread)
    return Place::kLocalDevice;
  return std::nullopt;
}

bool map_all(const BlobSet& blobs, std::span<const Run> runs, bool required) {
  if (blobs.blob_count() == 1) runs = runs.first(1);
  return std::ranges::all_of(
      runs, [&](const Run& run) { return blobs.file(run.blob).mapping(required) != nullptr; });
}

}  // namespace

bool rows_look_mapped(const Runtime& runtime, const BlobSet& blobs, const Planner& planner) {
  if (!blobs.all_files() || !blobs.residency().trusted()) return false;
  if (runtime.forced_backend) return runtime.forced_backend == BackendKind::kMmap;
  const Selection& rows = planner.selection();
  if (rows.bytes() < kBytesPerProbe && blobs.residency().just_hit(now_ns())) return true;
  const size_t count = std::min<uint64_t>(
      {kProbesWhenTrusted + rows.bytes() / kBytesPerProbe, rows.count(), kMaxProbes});
  std::vector<Run> samples(count);
  for (size_t i = 0; i < count; ++i)
    samples[i] = planner.run_of_row(spread(i, count, rows.count()));
  if (probe(blobs, std::span<const Run>(samples), count) != Residency::kAbsent) return true;
  blobs.residency().note_absent();
  return false;
}

Route route_runs(const Runtime& runtime, const BlobSet& blobs, std::span<const Run> runs,
                 uint64_t bytes, bool preloading) {
  if (const auto place = known_place(runtime, blobs)) {
    const bool must_map = blobs.all_files() && runtime.forced_backend == BackendKind::kMmap;
    return {must_map && !preloading && map_all(blobs, runs, /*required=*/true), *place};
  }
  ResidencyRecord& record = blobs.residency();
  if (!record.should_try()) return {false, Place::kLocalDevice};

  const size_t probes = record.trusted() ? kProbesWhenTrusted : kProbesInDoubt;
  const Residency found = probe(blobs, runs, probes + bytes / kBytesPerProbe);
  if (found == Residency::kAbsent) {
    record.note_absent();
    return {false, place_of_absent(blobs, runs.size(), bytes, preloading)};
  }
  // Where the probe can't tell, the copy will: it gives up once it meets missing pages.
  return {!preloading && !runtime.forced_backend && map_all(blobs, runs, /*required=*/false),
          found == Residency::kResident ? Place::kPageCache : Place::kLocalDevice};
}

Place place_of(const Runtime& runtime, const BlobSet& blobs, std::span<const MergedRead> reads,
               bool preloading) {
  if (const auto place = known_place(runtime, blobs)) return *place;
  const Residency found = probe(blobs, reads, kProbesInDoubt);
  if (found == Residency::kAbsent) {
    return place_of_absent(blobs, reads.size(), total_bytes(reads), preloading);
  }
  return found == Residency::kResident ? Place::kPageCache : Place::kLocalDevice;
}

}  // namespace fastread
