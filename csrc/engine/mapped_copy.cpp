#include "engine/mapped_copy.h"

#include <array>
#include <mutex>
#include <utility>

#include "engine/memory_hints.h"
#include "store/fault_guard.h"

namespace fastread {
namespace {

// The most that is copied between two looks at the clock.
constexpr uint64_t kStepBytes = 128 << 10;
// A batch this large would only push everything else out of the processor's cache.
constexpr uint64_t kStreamFromBytes = 16 << 20;
// Reading a batch costs about as much as one major fault for this many runs.
constexpr uint64_t kRunsPerFault = 64;

}  // namespace

// Counts one thread's waits for the device. Asking the kernel is too slow for every slice, so it
// asks only after a slow one; the first of those just sets the baseline.
class MappedCopy::FaultWatch {
 public:
  bool too_many_after(size_t runs, uint64_t bytes) {
    constexpr int64_t kFastestReadNs = 15'000;
    const int64_t before = std::exchange(last_ns_, now_ns());
    if (last_ns_ - before > kFastestReadNs + static_cast<int64_t>(bytes / 4)) {
      const long total = os::major_faults();
      if (baseline_ < 0) baseline_ = total;
      faults_ = total - baseline_;
    }
    return faults_ > 1 + std::exchange(runs_, runs_ + runs) / kRunsPerFault;
  }

 private:
  int64_t last_ns_ = now_ns();
  long baseline_ = -1;
  uint64_t faults_ = 0;
  uint64_t runs_ = 0;
};

MappedCopy::MappedCopy(Request& request, std::byte* out, uint64_t bytes)
    : request_(request), blobs_(request.fetch().blobs()), out_(out), bytes_(bytes) {
  install_fault_guard();
}

bool MappedCopy::streaming() const { return bytes_ >= kStreamFromBytes; }

// Calls copy(i) for each i below `count`, which copies about `bytes`. After every few, and at most
// `max_step`, it looks whether to give up.
void MappedCopy::copy_each(size_t count, uint64_t bytes, size_t max_step, FaultWatch& watch,
                           auto copy) {
  const bool watching = !request_.runtime().forced_backend;
  const size_t step = std::clamp<uint64_t>(kStepBytes / bytes, 1, max_step);
  for (size_t first = 0; first < count && !abandoned_; first += step) {
    const bool copied = guarded([copy, first, end = std::min(first + step, count)] {
      const auto local = copy;  // or its captures would be loaded again after each memcpy
      for (size_t i = first; i < end; ++i) local(i);
    });
    if (!copied || (watching && watch.too_many_after(step, step * bytes))) abandoned_ = true;
  }
  if (streaming()) finish_streaming();
}

void MappedCopy::copy_runs(std::span<const Run> all, size_t first, size_t end) {
  constexpr size_t kMaxStep = 32;
  const auto runs = all.subspan(first);
  const uint64_t bytes = bytes_ / all.size();
  const auto source = [&blobs = blobs_](const Run& run) {
    return blobs.file(run.blob).mapping(/*required=*/true) + run.offset;
  };
  const size_t distance = prefetch_distance(bytes);
  FaultWatch watch;
  copy_each(end - first, bytes, kMaxStep, watch,
            [=, out = out_, streaming = streaming()](size_t i) {
              if (const size_t ahead = i + distance; ahead < runs.size()) {
                prefetch(source(runs[ahead]), runs[ahead].bytes);
              }
              if (streaming && runs[i].count == 1) {
                copy_streaming(source(runs[i]), out + runs[i].target, runs[i].bytes);
              } else {
                copy_run(runs[i], source(runs[i]), out);
              }
            });
}

void MappedCopy::copy_rows(const Planner& planner, size_t first, size_t end) try {
  constexpr size_t kPlannedRows = 1024;  // at a time; their addresses stay in the L1 cache
  // Longer than for runs: these were resident last time, and the clock costs small rows a tenth.
  constexpr size_t kMaxStep = 128;
  const uint64_t bytes = planner.selection().row_bytes();
  const size_t distance = prefetch_distance(bytes);
  std::array<const std::byte*, kPlannedRows> addresses;
  std::vector<Needed> needed;
  FaultWatch watch;
  for (; first < end && !abandoned_; first += kPlannedRows) {
    const auto sources = std::span(addresses).first(std::min(kPlannedRows, end - first));
    if (!locate(planner, first, sources, needed)) abandoned_ = true;
    std::byte* const out = out_ + first * bytes;
    copy_each(sources.size(), bytes, kMaxStep, watch, [=, streaming = streaming()](size_t i) {
      if (i + distance < sources.size()) prefetch(sources[i + distance], bytes);
      if (streaming) {
        copy_streaming(sources[i], out + i * bytes, bytes);
      } else {
        std::memcpy(out + i * bytes, sources[i], bytes);
      }
    });
    std::lock_guard lock(mutex_);
    for (const auto& [blob, last] : needed) request_.fetch().depend_on(blob, last, last);
    needed.clear();
  }
} catch (...) {
  abandoned_ = true;  // the next stage will meet the same error
}

// Finds the rows from `first` on, and adds where they end in their files to `needed`. False if one
// is past the end of its file, or that can't be mapped.
bool MappedCopy::locate(const Planner& planner, size_t first, std::span<const std::byte*> sources,
                        std::vector<Needed>& needed) const {
  const BlobSet& blobs = blobs_;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Run row = planner.run_of_row(first + i);
    const File& file = blobs.file(row.blob);
    const std::byte* mapping = file.mapping(/*required=*/false);
    if (!mapping || row.end() > file.size()) return false;
    sources[i] = mapping + row.offset;
    if (i < prefetch_distance(row.bytes)) __builtin_prefetch(sources[i]);  // none comes before
    if (needed.empty() || needed.back().blob != row.blob) needed.push_back({row.blob, 0});
    needed.back().end = std::max(needed.back().end, row.end());
  }
  return true;
}

bool MappedCopy::conclude(uint64_t copies) {
  request_.counters().read_ns += now_ns() - started_ns_;
  if (!abandoned_) {
    blobs_.residency().note_hit(started_ns_);
    request_.counters().add_reads(BackendKind::kMmap, copies, bytes_);
  }
  return !abandoned_;
}

}  // namespace fastread
