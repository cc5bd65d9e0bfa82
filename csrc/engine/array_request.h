// Reads a selection of a dataset, one stage after another:
//
//   1. each wave of runs, copied from a mapping (mapped_copy.h) or read (transfers.h); plain
//      rows that were resident last time are planned by the threads that copy them;
//   2. the chunks that need no read, being cached or never written (known_chunks.h);
//   3. the other chunks, read and decoded in rounds of bounded size (transfers.h);
//   4. a check that no file has changed meanwhile (file_checks.h).
//
// Ownership: the request holds its dataset until it finishes, and borrows the output.
// Threads: the thread that ends a stage starts the next, so one at a time advances the request.
// The accessors serve the stage in progress, on any thread.
#pragma once

#include "engine/dataset.h"
#include "engine/request.h"
#include "plan/coalesce.h"
#include "plan/planner.h"

namespace fastread {

class ArrayRequest : public Request {
 public:
  // The coordinates are as Selection takes them, and are copied. These throw std::invalid_argument
  // unless the selection is within bounds and `out` has its size.
  static std::shared_ptr<Request> rows(Engine& engine, std::shared_ptr<Counters> counters,
                                       const std::shared_ptr<const Dataset>& dataset,
                                       std::span<const int64_t> starts,
                                       std::span<const int64_t> lengths, std::span<std::byte> out);
  static std::shared_ptr<Request> boxes(Engine& engine, std::shared_ptr<Counters> counters,
                                        const std::shared_ptr<const Dataset>& dataset,
                                        std::span<const int64_t> corners,
                                        std::span<const int64_t> extent,
                                        std::span<const int64_t> step, std::span<std::byte> out);
  // Reads everything into the page cache, and decodes it into the chunk cache if it fits.
  static std::shared_ptr<Request> preload(Engine& engine, std::shared_ptr<Counters> counters,
                                          std::shared_ptr<const Dataset> dataset);

  ArrayRequest(Engine& engine, std::shared_ptr<Counters> counters,
               std::shared_ptr<const Dataset> dataset, Selection selection, std::byte* out);

  Outstanding outstanding() const override;

  const Dataset& dataset() const { return *dataset_; }
  const Planner& planner() const { return planner_; }
  std::byte* out() const { return out_; }  // null in a preload
  bool decodes() const { return decodes_; }

  // For outstanding().
  void expect_reads(uint64_t count) { reads_left_ = count; }
  void note_read_begun(uint32_t file) { last_file_.store(file, std::memory_order_relaxed); }
  void note_read_ended() { reads_left_.fetch_sub(1, std::memory_order_relaxed); }

  // Has the file checked up to `end` when all has been read. Throws ReadError if it is shorter.
  // For one thread at a time.
  void note_needed(uint32_t file, uint64_t offset, uint64_t end) {
    if (end <= needed_end_[file]) return;
    if (end > dataset_->blob(file).size()) throw dataset_->blob(file).cut_short(offset);
    needed_end_[file] = end;
  }

  // A stage ends with one of these.
  void stage_done() noexcept;
  void rows_copied() noexcept;
  void mapped_copy_abandoned(std::vector<Run> runs) noexcept;
  void files_checked(std::exception_ptr error) noexcept;

 private:
  void start(bool caller_helps) override;
  std::shared_ptr<ArrayRequest> self();
  bool has_more() const;
  // On a worker or the caller, which takes a share of any copying.
  void advance() noexcept;
  // Each says whether it started a stage.
  bool start_rows();
  bool start_wave();
  bool start_known_chunks();
  bool start_round();
  void read_runs(std::vector<Run> runs, Runtime::Place place);
  void conclude() noexcept;

  std::shared_ptr<const Dataset> dataset_;
  const std::weak_ptr<const Dataset> watched_;
  Planner planner_;
  std::byte* const out_;
  bool decodes_ = true;

  bool tried_rows_ = false;
  bool looked_in_cache_ = false;
  std::vector<MissingChunk> missing_;
  std::vector<MergedRead> chunk_reads_;
  size_t next_chunk_read_ = 0;
  std::vector<uint64_t> needed_end_;  // for each file; 0 if it is untouched

  std::atomic<uint64_t> reads_left_ = 0;
  std::atomic<uint32_t> last_file_ = 0;
};

}  // namespace fastread
