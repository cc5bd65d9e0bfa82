#include "store/remote/remote_backend.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "store/remote/remote_blob.h"

namespace fastread {
namespace {

// One connection moves about 90 MB a second, so a megabyte takes half as long as a round trip.
// Larger requests are cheaper, once there are enough of them to fill the network.
constexpr uint64_t kSmallestSplitBytes = 1 << 20, kLargestSplitBytes = 8 << 20;
constexpr uint64_t kRequestsThatFillNetwork = 32;
constexpr uint64_t kMaxBytesInFlight = kRequestsThatFillNetwork * kLargestSplitBytes;
// So that small reads are bounded in number too.
constexpr uint64_t kLeastChargedBytes = kMaxBytesInFlight / kRemoteProfile.depth;

constexpr uint64_t kBlockBytes = DiskCopy::kBlockBytes;

uint64_t whole_blocks(uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

// One set's reads.
class Download : public std::enable_shared_from_this<Download> {
 public:
  Download(ThreadPool& waiters, uint64_t disk_budget, std::shared_ptr<ReadSet> reads)
      : waiters_(waiters),
        disk_budget_(disk_budget),
        reads_(std::move(reads)),
        split_bytes_(std::clamp(reads_->bytes() / kRequestsThatFillNetwork, kSmallestSplitBytes,
                                kLargestSplitBytes)) {}

  void start() {
    waiters_.post(reads_->owner(), reads_->width(),
                  [self = shared_from_this()] { self->begin_reads(); });
  }

 private:
  struct Item {
    size_t number;
    Read read = {};
    BackendKind used = BackendKind::kPread;
    uint64_t charged = 0;
    std::atomic<size_t> unfinished = 1;  // its requests, and the thread that sends them
    std::exception_ptr error = nullptr;  // guarded by mutex_
  };

  void begin_reads() {
    while (has_room()) {
      const auto number = reads_->claim();
      if (!number) return;
      const std::shared_ptr<Item> item(new Item{*number});
      take_step(*item, [&] { begin(item); });
    }
  }

  bool has_room() {
    std::lock_guard lock(mutex_);
    paused_ = bytes_in_flight_ >= kMaxBytesInFlight;
    return !paused_;
  }

  void begin(const std::shared_ptr<Item>& item) {
    Read& read = item->read = reads_->begin(item->number);
    const RemoteBlob* blob = read.blob->as_remote();
    if (!blob) return read.blob->read(read.offset, read.into);

    const bool open = blob->is_open();
    if (read.whole && open) read.into = reads_->make_room(item->number, blob->size());
    const DiskCopy* copy = disk_budget_ && open ? blob->disk_copy() : nullptr;
    item->used = BackendKind::kDiskCache;
    if (copy && copy->read(read.offset, read.into)) return;

    item->used = blob->backend();
    item->charged = std::max<uint64_t>(read.into.size(), kLeastChargedBytes);
    {
      std::lock_guard lock(mutex_);
      bytes_in_flight_ += item->charged;
    }
    open ? send_in_pieces(item) : send(item, ByteRange{});
  }

  void send_in_pieces(const std::shared_ptr<Item>& item) {
    const Read& read = item->read;
    uint64_t first = read.offset, end = first + read.into.size();
    if (disk_budget_) {
      first -= first % kBlockBytes;
      end = std::min(whole_blocks(end), read.blob->size());
    }
    const uint64_t pieces = std::max<uint64_t>(1, (end - first) / split_bytes_);
    const uint64_t each = whole_blocks((end - first + pieces - 1) / pieces);
    for (; first < end; first += each) send(item, {first, std::min(each, end - first)});
  }

  void send(const std::shared_ptr<Item>& item, ByteRange range) {
    const auto self = shared_from_this();
    const auto done = [self, item, range](std::string bytes, std::exception_ptr error) {
      auto use = [self, item, range, bytes = std::move(bytes), error] {
        self->take_step(*item, [&] {
          if (error) std::rethrow_exception(error);
          self->place(*item, range, std::as_bytes(std::span(bytes)));
        });
      };
      // This pool has a thread by now, so this can't fail for want of one.
      self->waiters_.post(self->reads_->owner(), 1, std::move(use));
    };
    ++item->unfinished;
    try {
      item->read.blob->as_remote()->get(
          {range, &reads_->traffic(), [this] { return reads_->stopped(); }, done});
    } catch (...) {
      --item->unfinished;
      throw;
    }
  }

  void place(Item& item, ByteRange range, std::span<const std::byte> bytes) {
    Read& read = item.read;
    if (range.bytes == ByteRange::kAll) {
      read.into = reads_->make_room(item.number, bytes.size());
    } else if (bytes.size() != range.bytes) {
      throw read.blob->cut_short(range.offset);
    }
    const uint64_t first = std::max(range.offset, read.offset);
    const uint64_t end = std::min(range.offset + bytes.size(), read.offset + read.into.size());
    if (first < end) {
      std::memcpy(&read.into[first - read.offset], &bytes[first - range.offset], end - first);
    }
    if (const DiskCopy* copy = disk_budget_ ? read.blob->as_remote()->disk_copy() : 0) {
      copy->store(range.offset, bytes, disk_budget_);
    }
  }

  // Runs one of the item's unfinished steps, and ends the item if it was the last.
  template <class Step>
  void take_step(Item& item, Step step) noexcept {
    try {
      step();
    } catch (...) {
      std::lock_guard lock(mutex_);
      if (!item.error) item.error = std::current_exception();
    }
    if (--item.unfinished > 0) return;
    reads_->end(item.number, item.used, std::move(item.error));
    std::unique_lock lock(mutex_);
    bytes_in_flight_ -= item.charged;
    if (bytes_in_flight_ >= kMaxBytesInFlight || !std::exchange(paused_, false)) return;
    lock.unlock();
    start();
  }

  ThreadPool& waiters_;
  const uint64_t disk_budget_;
  const std::shared_ptr<ReadSet> reads_;
  const uint64_t split_bytes_;

  std::mutex mutex_;  // guards the two below
  uint64_t bytes_in_flight_ = 0;
  bool paused_ = false;
};

}  // namespace

void start_remote_reads(ThreadPool& waiters, uint64_t disk_budget, std::shared_ptr<ReadSet> reads) {
  std::make_shared<Download>(waiters, disk_budget, std::move(reads))->start();
}

}  // namespace fastread
