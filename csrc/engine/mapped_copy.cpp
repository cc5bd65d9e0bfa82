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
constexpr size_t kPrefetchRuns = 8;
// A batch this large would only push everything else out of the processor's cache.
constexpr uint64_t kStreamFromBytes = 16 << 20;
// Reading a batch costs about as much as one major fault for this many runs.
constexpr uint64_t kRunsPerFault = 64;

// Counts one thread's waits for the device. Asking the kernel is too slow for every slice, so it
// asks only after a slow one; the first of those just sets the baseline.
class FaultWatch {
 public:
  uint64_t faults_after(uint64_t bytes) {
    constexpr int64_t kFastestReadNs = 15'000;
    const int64_t before = std::exchange(last_ns_, now_ns());
    if (last_ns_ - before > kFastestReadNs + static_cast<int64_t>(bytes / 4)) {
      rusage usage;
      getrusage(RUSAGE_THREAD, &usage);
      if (baseline_ < 0) baseline_ = usage.ru_majflt;
      faults_ = usage.ru_majflt - baseline_;
    }
    return faults_;
  }

 private:
  int64_t last_ns_ = now_ns();
  long baseline_ = -1;
  uint64_t faults_ = 0;
};

class MappedCopy : public SharedStage {
 public:
  MappedCopy(std::shared_ptr<ArrayRequest> request, std::vector<Run>& runs, uint64_t bytes)
      : SharedStage(std::move(request), runs.size(), bytes), runs_(std::move(runs)) {}

 private:
  void run(size_t first, size_t end) noexcept override {
    const bool watching = !request_->runtime().forced_path;
    const uint64_t run_bytes = bytes_ / runs_.size();
    const size_t step = std::clamp<uint64_t>(kStepBytes / run_bytes, 1, kMaxStepRuns);
    FaultWatch watch;
    for (size_t at = first; at < end && !abandoned_; at += step) {
      const uint64_t allowed_faults = 1 + (at - first) / kRunsPerFault;
      if (!guarded([&] { copy_step(at, std::min(at + step, end)); }) ||
          (watching && watch.faults_after(step * run_bytes) > allowed_faults)) {
        abandoned_ = true;
      }
    }
  }

  void copy_step(size_t first, size_t end) const {
    const std::span runs(runs_);
    const Dataset& dataset = request_->dataset();
    std::byte* out = request_->out();
    const bool streaming = bytes_ >= kStreamFromBytes;
    const auto source = [&](const Run& one) {
      return dataset.file(one.file).mapping(/*required=*/true) + one.offset;
    };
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

  bool stopped() const override { return abandoned_ || request_->stopped(); }

  void finished() noexcept override {
    request_->counters().read_ns += now_ns() - started_ns_;
    if (abandoned_) {
      request_->dataset().residency().note_abandoned_copy();
      return request_->mapped_copy_abandoned(std::move(runs_));
    }
    request_->dataset().residency().note_hit();
    request_->counters().add_reads(PathKind::kMmap, runs_.size(), bytes_);
    request_->stage_done();
  }

  std::vector<Run> runs_;
  const int64_t started_ns_ = now_ns();
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

void copy_from_mapping(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
                       uint64_t bytes) {
  install_fault_guard();
  std::make_shared<MappedCopy>(std::move(request), runs, bytes)->start();
}

}  // namespace fastread
