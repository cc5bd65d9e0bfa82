#include "engine/transfers.h"

#include "engine/decode.h"

namespace fastread {
namespace {

// With large reads, fewer threads fill the device's queue, and their buffers stay bounded.
constexpr uint64_t kBytesInFlight = 16 << 20;

class Transfer : public ReadSet, public std::enable_shared_from_this<Transfer> {
 public:
  Transfer(std::shared_ptr<ArrayRequest> request, std::vector<MergedRead>& reads)
      : ReadSet(reads.size()),
        request_(std::move(request)),
        reads_(std::move(reads)),
        buffers_(count()) {
    request_->expect_reads(count());
  }

  Read begin(size_t item) final {
    if (in_flight_++ == 0) busy_ns_ -= now_ns();
    const MergedRead& read = reads_[item];
    request_->note_read_begun(read.file);
    std::byte* into = place_in_output(read);
    if (!into) {
      buffers_[item] = std::make_unique_for_overwrite<std::byte[]>(read.bytes);
      into = buffers_[item].get();
    }
    return {&request_->dataset().blob(read.file), read.offset, {into, read.bytes}};
  }

  void end(size_t item, BackendKind used, std::exception_ptr error) noexcept final {
    if (--in_flight_ == 0) busy_ns_ += now_ns();
    request_->note_read_ended();
    if (error) {
      request_->fail(std::move(error));
      return release(item);
    }
    request_->counters().add_reads(used, 1, reads_[item].bytes);
    arrived(item);
  }

  const void* owner() const final { return request_.get(); }

  uint64_t bytes() const final { return total_bytes(reads_); }

  size_t width() const final {
    const size_t workers = request_->runtime().workers.size();
    const size_t depth = std::min(count(), request_->dataset().profile().depth);
    return std::min<uint64_t>(
        depth, std::max<uint64_t>(workers, kBytesInFlight * count() / (bytes() + 1)));
  }

 protected:
  // Null if the read needs a buffer.
  virtual std::byte* place_in_output(const MergedRead&) const { return nullptr; }
  // Uses the read's bytes, and then calls release().
  virtual void arrived(size_t item) noexcept = 0;

  void release(size_t item) {
    buffers_[item].reset();
    settle();
  }

  bool stopped() const final { return request_->stopped(); }

  void finished() noexcept final {
    if (in_flight_ == 0) request_->counters().read_ns += busy_ns_;
    request_->stage_done();
  }

  const std::shared_ptr<ArrayRequest> request_;
  const std::vector<MergedRead> reads_;
  std::vector<std::unique_ptr<std::byte[]>> buffers_;

 private:
  std::atomic<int64_t> in_flight_ = 0;
  std::atomic<int64_t> busy_ns_ = 0;  // with at least one read in flight
};

class RunTransfer : public Transfer {
 public:
  RunTransfer(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
              std::vector<MergedRead>& reads)
      : Transfer(std::move(request), reads), runs_(std::move(runs)) {}

 private:
  std::byte* place_in_output(const MergedRead& read) const override {
    const Run& first = runs_[read.first];
    const bool fills_read = first.count == 1 && first.bytes == read.bytes;
    return fills_read && request_->out() ? request_->out() + first.target : nullptr;
  }

  void arrived(size_t item) noexcept override {
    const MergedRead& read = reads_[item];
    if (std::byte* out = request_->out()) {
      const std::byte* placed = place_in_output(read);
      const std::byte* bytes = placed ? placed : buffers_[item].get();
      for (const Run& run : std::span(runs_).subspan(read.first, read.count).subspan(!!placed)) {
        copy_run(run, bytes + (run.offset - read.offset), out);
      }
    } else if (request_->dataset().all_files() && request_->runtime().forced_backend.value_or(
                                                      BackendKind::kMmap) == BackendKind::kMmap) {
      request_->dataset().file(read.file).prefault(read.offset, read.bytes);  // a preload
    }
    release(item);
  }

  const std::vector<Run> runs_;
};

class ChunkTransfer : public Transfer {
 public:
  ChunkTransfer(std::shared_ptr<ArrayRequest> request, std::span<const MissingChunk> chunks,
                std::vector<MergedRead>& reads)
      : Transfer(std::move(request), reads), chunks_(chunks) {}

 private:
  void arrived(size_t item) noexcept override {
    ThreadPool& workers = request_->runtime().workers;
    if (!request_->decodes()) return release(item);
    if (workers.is_current_thread()) return decode(item);
    try {
      workers.post(owner(), 1, [this, held = shared_from_this(), item] { decode(item); });
    } catch (...) {
      request_->fail(std::current_exception());
      release(item);
    }
  }

  void decode(size_t item) noexcept {
    const MergedRead& read = reads_[item];
    try {
      for (const MissingChunk& chunk : chunks_.subspan(read.first, read.count)) {
        if (stopped()) break;
        decode_and_place(*request_, chunk, buffers_[item].get() + (chunk.offset - read.offset));
      }
    } catch (...) {
      request_->fail(std::current_exception());
    }
    release(item);
  }

  const std::span<const MissingChunk> chunks_;
};

}  // namespace

void transfer_runs(std::shared_ptr<ArrayRequest> request, Backend& path, std::vector<Run> runs,
                   std::vector<MergedRead> reads) {
  path.run(std::make_shared<RunTransfer>(std::move(request), std::move(runs), reads));
}

void transfer_chunks(std::shared_ptr<ArrayRequest> request, Backend& path,
                     std::span<const MissingChunk> chunks, std::vector<MergedRead> reads) {
  path.run(std::make_shared<ChunkTransfer>(std::move(request), chunks, reads));
}

}  // namespace fastread
