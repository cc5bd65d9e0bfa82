#include "engine/routing.h"

#include <algorithm>

namespace fastread {
namespace {

using Place = Runtime::Place;

// A probe costs about a microsecond, and a wrong guess a hundred for each page that is missing.
constexpr size_t kProbesWhenTrusted = 1;
constexpr size_t kProbesInDoubt = 16;
constexpr size_t kMaxProbes = 128;
constexpr uint64_t kBytesPerProbe = 1 << 20;

// What a network moves in a fraction of one round trip.
constexpr uint64_t kRemoteGapBytes = 32 << 10;

uint64_t middle_of(const Run& run) { return run.offset + run.bytes / 2; }
uint64_t middle_of(const MergedRead& read) { return read.offset + read.bytes / 2; }

// The worst that `count` evenly spread probes find.
template <class Piece>
Residency probe(const Dataset& dataset, std::span<const Piece> pieces, size_t count) {
  count = std::min({count, pieces.size(), kMaxProbes});
  for (size_t i = 0; i < count; ++i) {
    const Piece& piece = pieces[(2 * i + 1) * pieces.size() / (2 * count)];
    const Residency found = dataset.file(piece.file).residency(middle_of(piece));
    if (found != Residency::kResident) return found;
  }
  return Residency::kResident;
}

bool map_all(const Dataset& dataset, std::span<const Run> runs, bool required) {
  if (dataset.file_count() == 1) runs = runs.first(1);
  return std::ranges::all_of(
      runs, [&](const Run& run) { return dataset.file(run.file).mapping(required) != nullptr; });
}

}  // namespace

Route route_runs(const Runtime& runtime, const Dataset& dataset, std::span<const Run> runs,
                 uint64_t bytes, bool may_copy) {
  if (runtime.forced_path == PathKind::kMmap) {
    return {may_copy && map_all(dataset, runs, /*required=*/true), Place::kLocalDevice};
  }
  // Never map a remote file: a page fault that is stuck holds the process's address space.
  if (dataset.remote()) return {false, Place::kRemote};
  ResidencyRecord& record = dataset.residency();
  if (runtime.forced_path == PathKind::kUring || !record.should_try()) {
    return {false, Place::kLocalDevice};
  }

  const size_t probes = record.trusted() ? kProbesWhenTrusted : kProbesInDoubt;
  const Residency found = probe(dataset, runs, probes + bytes / kBytesPerProbe);
  if (found == Residency::kAbsent) {
    record.note_absent();
    return {false, Place::kLocalDevice};
  }
  // Where the probe can't tell, the copy will: it gives up once it meets missing pages.
  return {may_copy && !runtime.forced_path && map_all(dataset, runs, /*required=*/false),
          found == Residency::kResident ? Place::kPageCache : Place::kLocalDevice};
}

Place place_of(const Runtime& runtime, const Dataset& dataset, std::span<const MergedRead> reads) {
  if (dataset.remote()) return Place::kRemote;
  const bool matters = runtime.forced_path.value_or(PathKind::kPread) == PathKind::kPread;
  const bool resident = matters && probe(dataset, reads, kProbesInDoubt) == Residency::kResident;
  return resident ? Place::kPageCache : Place::kLocalDevice;
}

uint64_t merge_gap(const Dataset& dataset) {
  return dataset.remote() ? kRemoteGapBytes : kLocalGapBytes;
}

}  // namespace fastread
