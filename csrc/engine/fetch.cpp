#include "engine/fetch.h"

#include "engine/disk_cache_reads.h"
#include "engine/mapped_copy.h"
#include "engine/rounds.h"
#include "engine/routing.h"
#include "engine/transfer.h"
#include "store/descriptors.h"

namespace fastread {
namespace {

// `reads` cover `runs`, as coalesce() left them. A read that is one run goes straight to `out`.
class RunTransfer final : public Transfer {
 public:
  RunTransfer(Request& request, Runtime::Place place, std::span<const MergedRead> reads,
              std::span<const Run> runs, std::byte* out)
      : Transfer(request, place, reads), runs_(runs), out_(out) {}

 private:
  std::span<std::byte> destination(size_t item) override {
    const MergedRead& read = reads_[item];
    const Run& first = runs_[read.first];
    const bool fills_read = first.count == 1 && first.bytes == read.bytes;
    return fills_read && out_ ? std::span(out_ + first.target, read.bytes)
                              : Transfer::destination(item);
  }

  void arrived(size_t item, std::exception_ptr error) override {
    if (error) std::rethrow_exception(error);
    const MergedRead& read = reads_[item];
    const auto forced = request_->runtime().forced_backend;
    if (out_) {
      const auto runs = runs_.subspan(read.first, read.count);
      const std::byte* buffer = progress_[item].buffer.get();
      const std::byte* bytes = buffer ? buffer : out_ + runs[0].target;
      for (const Run& run : runs.subspan(buffer ? 0 : 1)) {
        copy_run(run, bytes + (run.offset - read.offset), out_);
      }
    } else if (blobs_.all_files() && (!forced || forced == BackendKind::kMmap)) {
      blobs_.file(read.blob).prefault(read.offset, read.bytes);
    }
    release(item);
  }

  const std::span<const Run> runs_;
  std::byte* const out_;
};

}  // namespace

uint32_t Fetch::add(std::shared_ptr<const Blob> blob) {
  std::lock_guard lock(mutex_);
  if (!extended_) extended_ = *given_;
  const uint32_t number = extended_->add(std::move(blob));
  needed_end_.resize(extended_->blob_count());
  return number;
}

Task Fetch::copy(std::vector<Run> runs, std::byte* out) {
  if (runs.empty()) co_return;
  uint64_t bytes = 0;
  for (const Run& run : runs) {
    depend_on(run.blob, run.offset, run.end());
    bytes += run.end() - run.offset;
  }
  expect(runs.size(), runs[0].blob);

  DiskCacheReads disk_cache(request_);
  if (out) co_await disk_cache.copy_resident(runs, out);
  if (!out) disk_cache.leave_out_unkept(runs);
  if (runs.empty()) co_return expect(0, 0);

  Route route = route_runs(request_.runtime(), blobs(), runs, bytes, /*preloading=*/!out);
  if (route.copy_from_mapping) {
    MappedCopy mapped(request_, out, bytes);
    co_await request_.share(runs.size(), bytes,
                            [&](size_t first, size_t end) { mapped.copy_runs(runs, first, end); });
    if (mapped.conclude(runs.size())) co_return expect(0, 0);
    blobs().residency().note_abandoned_copy();
    route.place = Runtime::Place::kLocalDevice;
  }
  const Profile& profile = blobs().profile();
  // Where it would only be split again, merging would cost a copy.
  const uint64_t longest = blobs().any_remote() && out ? kMaxRunBytes : profile.read_bytes;
  const auto reads = disk_cache.coalesce(runs, {profile.gap_bytes, longest});
  const auto transfer = std::make_shared<RunTransfer>(request_, route.place, reads, runs, out);
  watch(transfer);
  co_await request_.stage([&] { transfer->start(); });
}

Task Fetch::read(std::vector<Extent> extents, Use use, FetchOptions options) {
  uint64_t bytes = 0;
  for (const Extent& extent : extents) {
    depend_on(extent);
    bytes += extent.bytes;
  }
  DiskCacheReads disk_cache(request_);
  if (!options.unused) co_await disk_cache.use_resident(extents, use);
  if (options.unused) disk_cache.leave_out_unkept(extents);

  // One thread uses all of a read, so leave enough reads to keep every thread busy.
  const size_t threads = request_.runtime().workers.size();
  const Profile& profile = blobs().profile();
  const bool remote = blobs().any_remote();
  const auto longest =
      std::clamp<uint64_t>(bytes / (4 * threads), remote ? 1 << 20 : 16 << 10, profile.read_bytes);
  const auto reads = disk_cache.coalesce(extents, {profile.gap_bytes, longest});
  if (reads.empty()) co_return;
  Rounds rounds(request_, reads, extents, use, options);
  co_await request_.stage([&] { rounds.start_next(); });
}

void Fetch::watch(const std::shared_ptr<Transfer>& transfer) {
  std::lock_guard lock(mutex_);
  std::erase_if(transfers_, [](const auto& each) { return each.expired(); });
  transfers_.push_back(transfer);
  expected_reads_ = 0;
}

void Fetch::drop(uint32_t blob) {
  std::shared_ptr<const Blob> last;  // closed after the lock is released
  std::lock_guard lock(mutex_);
  last = extended_->remove(blob);
}

void Fetch::expect(size_t reads, uint32_t blob) {
  std::lock_guard lock(mutex_);
  expected_reads_ = reads;
  expected_blob_ = blob;
}

Outstanding Fetch::outstanding() const {
  std::vector<std::shared_ptr<const Transfer>> current;  // released after the lock
  std::lock_guard lock(mutex_);
  if (!given_) return {};
  if (expected_reads_) return {expected_reads_, blobs().blob(expected_blob_).name()};
  Outstanding all;
  for (const auto& each : transfers_) {
    if (current.emplace_back(each.lock())) all.add(current.back()->outstanding());
  }
  return all;
}

bool Fetch::may_block_in_verify() const {
  return blobs().profile().may_block && !blobs().all_remote() &&
         std::ranges::any_of(needed_end_, std::identity());
}

Task Fetch::verify() {
  constexpr uint64_t kBytesCopiedPerCheck = 8 << 10;  // in the time that one takes
  const size_t checks = needed_end_.size() - std::ranges::count(needed_end_, 0);
  co_await request_.share(needed_end_.size(), checks * kBytesCopiedPerCheck,
                          [&](size_t first, size_t end) {
                            for (size_t blob = first; blob < end; ++blob) {
                              if (needed_end_[blob]) blobs().blob(blob).verify(needed_end_[blob]);
                            }
                          });
}

void Fetch::close() {
  std::unique_lock lock(mutex_);
  const auto given = std::move(given_);
  const auto extended = std::move(extended_);
  lock.unlock();
  DescriptorSlot::close_scarce();
}

}  // namespace fastread
