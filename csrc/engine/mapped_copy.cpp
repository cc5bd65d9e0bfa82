#include "engine/mapped_copy.h"

#include <sys/resource.h>

#include <utility>

#include "engine/copy_stage.h"
#include "io/fault_guard.h"

namespace fastread {
namespace {

// A slice is the most that is copied between two looks at the clock.
constexpr size_t kMaxSliceRuns = 32;
constexpr uint64_t kSliceBytes = 64 << 10;
// Enough runs ahead to hide a miss in the TLB and one in the cache.
constexpr size_t kPrefetchRuns = 8;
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

class MappedCopy : public CopyStage {
 public:
  MappedCopy(std::shared_ptr<ArrayRequest> request, std::vector<Run>& runs, uint64_t bytes)
      : CopyStage(std::move(request), runs.size(),
                  std::clamp<uint64_t>(kSliceBytes * runs.size() / bytes, 1, kMaxSliceRuns)),
        runs_(std::move(runs)),
        bytes_(bytes) {}

 private:
  void work() noexcept override {
    const bool watching = !request_->runtime().forced_path;
    FaultWatch watch;
    uint64_t runs_copied = 0;
    while (const auto slice = claim()) {
      const size_t first = first_of(*slice), end = first_of(*slice + 1);
      runs_copied += end - first;
      if (!guarded([&] { copy(first, end); }) ||
          (watching && watch.faults_after(bytes_ / count()) > 1 + runs_copied / kRunsPerFault)) {
        abandoned_ = true;
      }
      settle();
    }
  }

  void copy(size_t first, size_t end) const {
    const Dataset& dataset = request_->dataset();
    std::byte* out = request_->out();
    const auto source = [&](const Run& run) {
      return dataset.file(run.file).mapping(/*required=*/true) + run.offset;
    };
    for (size_t i = first; i < end; ++i) {
      if (const size_t ahead = i + kPrefetchRuns; ahead < runs_.size()) {
        prefetch(source(runs_[ahead]), runs_[ahead].bytes);
      }
      copy_run(runs_[i], source(runs_[i]), out);
    }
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
  const uint64_t bytes_;
  const int64_t started_ns_ = now_ns();
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

void copy_from_mapping(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
                       uint64_t bytes) {
  install_fault_guard();
  std::make_shared<MappedCopy>(std::move(request), runs, bytes)->start(bytes);
}

}  // namespace fastread
