// Merged reads that a backend makes for a Fetch. A subclass says what becomes of their bytes.
//
// Ownership: a transfer holds its request, and a buffer for each read from begin() until its bytes
// have been used. It borrows its arguments until it calls end_stage(). Threads: any.
#pragma once

#include "engine/request.h"

namespace fastread {

class Transfer : public ReadSet, public std::enable_shared_from_this<Transfer> {
 public:
  Transfer(Request& request, Runtime::Place place, std::span<const MergedRead> reads);

  void start() { request_->runtime().start_reads(place_, shared_from_this()); }
  Outstanding outstanding() const;

  Read begin(size_t item) final;
  std::span<std::byte> make_room(size_t item, uint64_t bytes) final;
  void end(size_t item, BackendKind used, std::exception_ptr error) noexcept final;
  const void* owner() const final { return request_.get(); }
  Traffic& traffic() const final { return request_->counters().traffic; }
  uint64_t bytes() const final { return bytes_; }
  size_t width() const final;

 protected:
  struct Progress {
    std::shared_ptr<std::byte[]> buffer;
    uint64_t bytes = 0;
    std::atomic<bool> ended = false;
  };

  virtual bool is_whole(size_t /*item*/) const { return false; }
  // Where a read of a range should land.
  virtual std::span<std::byte> destination(size_t item) {
    return make_room(item, reads_[item].bytes);
  }
  // Uses the read's bytes, and then calls release(), unless it throws.
  virtual void arrived(size_t item, std::exception_ptr error) = 0;
  virtual void release(size_t item);

  const Blob& blob_of(size_t item) const { return blobs_.blob(reads_[item].blob); }
  bool stopped() const final { return request_->stopped(); }
  void finished() noexcept final;
  virtual void conclude() noexcept { request_->end_stage(); }

  const std::shared_ptr<Request> request_;
  const BlobSet& blobs_;
  const std::vector<MergedRead> reads_;  // a copy, since outstanding() may come late
  std::vector<Progress> progress_;

 private:
  const Runtime::Place place_;
  const uint64_t bytes_;
  std::atomic<int64_t> in_flight_ = 0;
  std::atomic<int64_t> busy_ns_ = 0;  // with at least one read in flight
};

}  // namespace fastread
