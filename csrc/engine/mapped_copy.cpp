#include "engine/mapped_copy.h"

#include <sys/resource.h>

#include <utility>

#include "engine/memory_hints.h"
#include "engine/shared_stage.h"
#include "io/fault_guard.h"

namespace fastread {
namespace {

// The most that is copied between two looks at the clock.
constexpr size_t kMaxStepRuns = 32;
constexpr uint64_t kStepBytes = 128 << 10;
// Enough runs ahead to hide a miss in the TLB and one in the cache.
constexpr size_t kPrefetchRuns = 16;
// Planned at a time, where each thread plans for itself: they stay in its L1 cache.
constexpr size_t kPlannedRuns = 256;
// A batch this large would only push everything else out of the processor's cache.
constexpr uint64_t kStreamFromBytes = 16 << 20;
// Reading a batch costs about as much as one major fault for this many runs.
constexpr uint64_t kRunsPerFault = 64;

// Counts one thread's waits for the device. Asking the kernel is too slow for every slice, so it
// asks only after a slow one; the first of those just sets the baseline.
class FaultWatch {
 public:
  bool too_many_after(size_t runs, uint64_t bytes) {
    constexpr int64_t kFastestReadNs = 15'000;
    const int64_t before = std::exchange(last_ns_, now_ns());
    if (last_ns_ - before > kFastestReadNs + static_cast<int64_t>(bytes / 4)) {
      rusage usage;
      getrusage(RUSAGE_THREAD, &usage);
      if (baseline_ < 0) baseline_ = usage.ru_majflt;
      faults_ = usage.ru_majflt - baseline_;
    }
    return faults_ > 1 + std::exchange(runs_, runs_ + runs) / kRunsPerFault;
  }

 private:
  int64_t last_ns_ = now_ns();
  long baseline_ = -1;
  uint64_t faults_ = 0;
  uint64_t runs_ = 0;
};

class MappedCopy : public SharedStage {
 protected:
  using SharedStage::SharedStage;

  // Copies the first `count` of `runs`. The others are only prefetched.
  void copy(std::span<const Run> runs, size_t count, uint64_t run_bytes, FaultWatch& watch) {
    const bool watching = !request_->runtime().forced_path;
    const size_t step = std::clamp<uint64_t>(kStepBytes / run_bytes, 1, kMaxStepRuns);
    for (size_t at = 0; at < count && !abandoned_; at += step) {
      if (!guarded([&] { copy_step(runs, at, std::min(at + step, count)); }) ||
          (watching && watch.too_many_after(step, step * run_bytes))) {
        abandoned_ = true;
      }
    }
    copied_runs_ += count;
  }

  // Once finished: records a success, and says whether all was copied.
  bool conclude() {
    request_->counters().read_ns += now_ns() - started_ns_;
    if (!abandoned_) {
      request_->dataset().residency().note_hit();
      request_->counters().add_reads(PathKind::kMmap, copied_runs_, bytes_);
    }
    return !abandoned_;
  }

  bool stopped() const final { return abandoned_ || request_->stopped(); }

  std::atomic<bool> abandoned_ = false;

 private:
  void copy_step(std::span<const Run> runs, size_t first, size_t end) const {
    const Dataset& dataset = request_->dataset();
    std::byte* out = request_->out();
    const bool streaming = bytes_ >= kStreamFromBytes;
    const auto source = [&](const Run& one) {
      return dataset.file(one.file).mapping(/*required=*/true) + one.offset;
    };
    for (size_t i = 1; first == 0 && i < std::min(kPrefetchRuns, runs.size()); ++i) {
      prefetch(source(runs[i]), runs[i].bytes);
    }
    for (size_t i = first; i < end; ++i) {
      if (const size_t ahead = i + kPrefetchRuns; ahead < runs.size()) {
        prefetch(source(runs[ahead]), runs[ahead].bytes);
      }
      if (streaming && runs[i].count == 1) {
        copy_streaming(source(runs[i]), out + runs[i].target, runs[i].bytes);
      } else {
        copy_run(runs[i], source(runs[i]), out);
      }
    }
    if (streaming) finish_streaming();
  }

  const int64_t started_ns_ = now_ns();
  std::atomic<uint64_t> copied_runs_ = 0;
};

class RunCopy : public MappedCopy {
 public:
  RunCopy(std::shared_ptr<ArrayRequest> request, std::vector<Run>& runs, uint64_t bytes)
      : MappedCopy(std::move(request), runs.size(), bytes), runs_(std::move(runs)) {}

 private:
  void run(size_t first, size_t end) noexcept override {
    FaultWatch watch;
    copy(std::span(runs_).subspan(first), end - first, bytes_ / runs_.size(), watch);
  }

  void finished() noexcept override {
    if (conclude()) return request_->stage_done();
    request_->dataset().residency().note_abandoned_copy();
    request_->mapped_copy_abandoned(std::move(runs_));
  }

  std::vector<Run> runs_;
};

class RowCopy : public MappedCopy {
 public:
  RowCopy(std::shared_ptr<ArrayRequest> request, const Selection& rows)
      : MappedCopy(std::move(request), rows.count(), rows.bytes()) {}

 private:
  void run(size_t first, size_t end) noexcept override try {
    const Planner& planner = request_->planner();
    FaultWatch watch;
    std::vector<Run> runs;
    runs.reserve(std::min(end - first, kPlannedRuns));
    while (first < end && !stopped()) {
      runs.clear();
      const size_t rows = planner.plan_rows_from(first, end, kPlannedRuns, runs) - first;
      request_->note_read_begun(runs[0].file);
      for (const Run& one : runs) {
        request_->note_needed(one.file, one.offset, one.end());
        if (!request_->dataset().file(one.file).mapping(/*required=*/false)) abandoned_ = true;
      }
      copy(runs, runs.size(), rows * planner.selection().row_bytes() / runs.size(), watch);
      first += rows;
    }
  } catch (...) {
    abandoned_ = true;  // the next stage will meet the same error
  }

  void finished() noexcept override {
    if (conclude()) return request_->rows_copied();
    request_->dataset().residency().note_absent();  // so the next stage probes closely
    request_->stage_done();
  }
};

}  // namespace

void copy_from_mapping(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
                       uint64_t bytes) {
  install_fault_guard();
  std::make_shared<RunCopy>(std::move(request), runs, bytes)->start();
}

void copy_rows_from_mapping(std::shared_ptr<ArrayRequest> request) {
  install_fault_guard();
  const Selection& rows = request->planner().selection();
  std::make_shared<RowCopy>(std::move(request), rows)->start();
}

}  // namespace fastread
