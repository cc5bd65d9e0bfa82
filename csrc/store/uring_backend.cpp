#include "store/uring_backend.h"

#include <algorithm>
#include <array>
#include <deque>
#include <future>
#include <system_error>
#include <utility>

#include "os/ring.h"
#include "store/bounce_buffers.h"
#include "store/file.h"
#include "store/process.h"

namespace fastread {
namespace {

// One ring's thread spends its time in the kernel, on some 100,000 reads or 1 GB a second.
constexpr size_t kMaxRings = 4;
// Either takes that thread a millisecond or two, which is worth waking another.
constexpr size_t kReadsPerRing = 128;
constexpr uint64_t kBytesPerRing = 2 << 20;
// Other depths made no difference beyond the noise. Files and buffers are not registered: looking
// them up is 1% of a cold batch of small rows.
constexpr unsigned kEntries = 256;
// More only adds latency, and buffers for the reads that need one.
constexpr size_t kMaxBytesInFlight = 16 << 20;
// The device starts on the first reads while the kernel is still preparing the later ones.
constexpr unsigned kReadsPerCall = 16;

struct RingJob {
  std::shared_ptr<ReadSet> set;
  bool direct = false;
};

// One read, from its claim to its end. It belongs to one thread at a time.
struct Slot {
  RingJob job;
  size_t item = 0;
  Read read{};
  std::shared_ptr<const Descriptor> descriptor;
  uint32_t block = 0;  // a direct read is of whole blocks, into `bounce`
  Mapping bounce;
  int result = 0;

  const File& file() const { return *read.blob->as_file(); }
  size_t lead() const { return block ? read.offset % block : 0; }
  size_t bytes_arrived() const {
    return std::clamp<int64_t>(result - static_cast<int64_t>(lead()), 0, read.into.size());
  }
};

// Where the pool can't start a thread, this one has to do. `job` keeps the pool until it has the
// task.
void post_or_call(ThreadPool& pool, RingJob job, size_t width, const std::function<void()>& task) {
  try {
    pool.post(job.set->owner(), width, task);
  } catch (const std::exception&) {
    task();
  }
}

}  // namespace

class UringBackend::RingThread : public std::enable_shared_from_this<RingThread> {
 public:
  // It is one of `sharers`, which divide the limits on bytes and descriptors in flight.
  RingThread(const UringBackend& backend, size_t sharers)
      : workers_(backend.workers_), waiters_(backend.waiters_), sharers_(sharers) {
    for (Slot& slot : slots_) free_.push_back(&slot);
    opened_.reserve(kEntries);
  }

  // Makes one on the thread that then serves it. Throws std::system_error.
  static std::shared_ptr<RingThread> launch(const UringBackend& backend, size_t sharers) {
    const auto made = std::make_shared<std::promise<std::shared_ptr<RingThread>>>();
    auto outcome = made->get_future();
    start_thread("fastread-uring", [made, &backend, sharers] {
      std::shared_ptr<RingThread> ring;
      try {
        try {
          ring = std::make_shared<RingThread>(backend, sharers);
        } catch (const std::system_error& error) {
          if (error.code().value() != EMFILE || DescriptorSlot::close_idle() == 0) throw;
          ring = std::make_shared<RingThread>(backend, sharers);
        }
      } catch (...) {
        return made->set_exception(std::current_exception());
      }
      made->set_value(ring);
      ring->serve();
    });
    return outcome.get();
  }

  void post(RingJob job) {
    std::unique_lock lock(mutex_);
    // Each read may hold a descriptor of its own open.
    max_in_use_ = std::clamp<size_t>(DescriptorSlot::capacity() / sharers_, 1, kEntries);
    jobs_.push_back(std::move(job));
    wake(lock);
  }

  void close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    wake(lock);
  }

  std::exception_ptr refusal() {
    std::lock_guard lock(mutex_);
    return refusal_;
  }

 private:
  void serve() {
    for (std::unique_lock lock(mutex_); !finished(); lock.lock()) {
      const bool more = queue_reads(lock) == kReadsPerCall || finished();
      asleep_ = !more;
      lock.unlock();
      const int error = ring_->submit();
      if (error && error != EAGAIN && error != EBUSY && error != ENOMEM) note_refusal(error);
      if (!more) ring_->wait();
      asleep_ = false;
      reap();
    }
  }

  size_t in_use() const { return kEntries - free_.size(); }

  bool finished() const { return closed_ && jobs_.empty() && in_use() == 0; }
  bool has_room() const {
    return in_use() < max_in_use_ && bytes_in_use_ < kMaxBytesInFlight / sharers_;
  }

  void wake(std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    if (asleep_.exchange(false)) ring_->wake();
  }

  void note_refusal(int code) {
    std::lock_guard lock(mutex_);
    refusal_ = std::make_exception_ptr(
        std::system_error(code, std::generic_category(), "io_uring is unavailable"));
  }

  // Returns with the lock held, and says how many steps it took. If fewer than kReadsPerCall, there
  // is nothing to do until something changes.
  unsigned queue_reads(std::unique_lock<std::mutex>& lock) {
    unsigned steps = 0;
    for (; steps < kReadsPerCall && (!opened_.empty() || (!jobs_.empty() && has_room())); ++steps) {
      const bool is_new = opened_.empty();
      std::vector<Slot*>& from = is_new ? free_ : opened_;
      Slot& slot = *from.back();
      from.pop_back();
      if (is_new) slot.job = jobs_.front();
      lock.unlock();  // a set's methods may end the batch, and destroy the backend
      is_new ? start(slot) : queue(slot);
      lock.lock();
    }
    return steps;
  }

  void start(Slot& slot) try {
    const auto item = slot.job.set->claim();
    if (!item) {
      const RingJob last = std::exchange(slot, {}).job;  // outlives the lock
      std::lock_guard lock(mutex_);
      free_.push_back(&slot);
      return jobs_.pop_front();
    }
    slot.item = *item;
    slot.read = slot.job.set->begin(*item);
    bytes_in_use_ += slot.read.into.size();
    slot.block = slot.job.direct ? slot.file().direct_block() : 0;
    slot.descriptor = slot.file().descriptor_if_open(slot.block > 0);
    slot.descriptor ? queue(slot) : hand_to_waiter(slot, &RingThread::open);
  } catch (...) {
    end(slot, BackendKind::kUring, std::current_exception());
  }

  void queue(Slot& slot) try {
    std::span<std::byte> into = slot.read.into;
    if (slot.block) {
      const size_t bytes = (slot.lead() + into.size() + slot.block - 1) / slot.block * slot.block;
      slot.bounce = bounces_.take(bytes);
      into = {slot.bounce.get(), bytes};
    }
    ring_->queue_read(slot.descriptor->number(), slot.read.offset - slot.lead(), into,
                      &slot - slots_.data());
  } catch (const std::bad_alloc&) {
    end(slot, BackendKind::kUring, std::current_exception());
  }

  void reap() {
    std::vector<Slot*> whole;
    while (const auto completion = ring_->reap()) {
      Slot& slot = slots_[completion->tag];
      slot.result = completion->result;
      slot.descriptor.reset();
      if (slot.bytes_arrived() == slot.read.into.size()) {
        whole.push_back(&slot);
      } else {
        hand_to_waiter(slot, &RingThread::finish);
      }
    }
    if (whole.empty()) return;
    const auto next = std::make_shared<std::atomic<size_t>>(0);
    post_or_call(workers_, whole[0]->job, whole.size(), [self = shared_from_this(), whole, next] {
      for (size_t i; (i = (*next)++) < whole.size();) self->finish(*whole[i]);
    });
  }

  void hand_to_waiter(Slot& slot, void (RingThread::*step)(Slot&)) {
    post_or_call(waiters_, slot.job, 1,
                 [self = shared_from_this(), step, &slot] { (*self.*step)(slot); });
  }

  // The pools' threads do the rest.

  void open(Slot& slot) try {
    slot.descriptor = slot.file().descriptor(slot.block > 0);
    std::unique_lock lock(mutex_);
    opened_.push_back(&slot);
    wake(lock);
  } catch (const ReadError& error) {
    slot.result = -error.code;
    finish(slot);
  } catch (...) {
    end(slot, BackendKind::kUring, std::current_exception());
  }

  void finish(Slot& slot) try {
    const auto [blob, offset, into, whole] = slot.read;
    const size_t arrived = slot.bytes_arrived();
    if (slot.block && slot.result == -EINVAL) slot.file().note_direct_refusal(slot.block);
    if (slot.bounce) {
      std::copy_n(slot.bounce.get() + slot.lead(), arrived, into.data());
      bounces_.give_back(std::move(slot.bounce));
    }
    if (arrived < into.size()) blob->read(offset + arrived, into.subspan(arrived));
    const BackendKind ring = slot.block ? BackendKind::kDirect : BackendKind::kUring;
    end(slot, arrived > 0 ? ring : BackendKind::kPread, nullptr);
  } catch (...) {
    end(slot, BackendKind::kUring, std::current_exception());
  }

  void end(Slot& slot, BackendKind used, std::exception_ptr error) noexcept {
    Slot ended = std::exchange(slot, {});
    ended.descriptor.reset();  // so that a close() straight after the batch really closes it
    std::unique_lock lock(mutex_);
    free_.push_back(&slot);
    bytes_in_use_ -= ended.read.into.size();
    const bool has_news = closed_ || (!jobs_.empty() && has_room());
    has_news ? wake(lock) : lock.unlock();
    ended.job.set->end(ended.item, used, std::move(error));
  }

  ThreadPool& workers_;
  ThreadPool& waiters_;
  const size_t sharers_;
  BounceBuffers bounces_{2 * kMaxBytesInFlight / sharers_};  // sizes are rounded up
  const std::unique_ptr<os::Ring> ring_ = os::Ring::make(kEntries);
  std::array<Slot, kEntries> slots_;
  std::atomic<size_t> bytes_in_use_ = 0;
  std::atomic<bool> asleep_ = false;  // set under the mutex, by the look that found nothing to do

  std::mutex mutex_;  // guards everything below
  std::deque<RingJob> jobs_;
  std::vector<Slot*> free_, opened_;
  size_t max_in_use_ = 0;
  bool closed_ = false;
  std::exception_ptr refusal_;
};

UringBackend::~UringBackend() {
  for (const auto& ring : rings_) ring->close();
}

std::exception_ptr UringBackend::refusal() {
  std::lock_guard lock(mutex_);
  if (rings_.empty() && !refusal_at_start_) {
    const size_t count = std::min(workers_.size(), kMaxRings);
    rings_.reserve(count);  // so that no ring is started and then lost
    try {
      while (rings_.size() < count) rings_.push_back(RingThread::launch(*this, count));
    } catch (const std::system_error&) {
      if (rings_.empty()) refusal_at_start_ = std::current_exception();
    }
  }
  for (const auto& ring : rings_) {
    if (auto refusal = ring->refusal()) return refusal;
  }
  return refusal_at_start_;
}

void UringBackend::start(const std::shared_ptr<ReadSet>& reads, bool direct) {
  const size_t worthwhile = reads->count() / kReadsPerRing + reads->bytes() / kBytesPerRing;
  const size_t width = std::clamp<size_t>(worthwhile, 1, std::min(reads->count(), rings_.size()));
  const size_t first = next_ring_.fetch_add(width, std::memory_order_relaxed);
  const auto post = [&](size_t i) { rings_[(first + i) % rings_.size()]->post({reads, direct}); };
  post(0);
  try {
    for (size_t i = 1; i < width; ++i) post(i);
  } catch (const std::bad_alloc&) {
    // The first ring will do them all.
  }
}

}  // namespace fastread
