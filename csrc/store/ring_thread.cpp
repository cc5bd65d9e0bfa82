#include "store/ring_thread.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <future>
#include <system_error>
#include <utility>
#include <vector>

#include "store/bounce_buffers.h"
#include "store/file.h"
#include "store/process.h"
#include "store/ring.h"

namespace fastread {
namespace {

constexpr unsigned kEntries = 256;
constexpr uint64_t kDoorbellTag = kEntries - 1;  // the tags below it number the slots
// More only adds latency, and buffers for the reads that need one.
constexpr size_t kMaxBytesInFlight = 16 << 20;
// The device starts on the first reads while the kernel is still preparing the later ones.
constexpr unsigned kReadsPerCall = 16;

struct Posted {
  std::shared_ptr<ReadSet> set;
  bool direct;
};

}  // namespace

struct RingThread::Inbox {
  // An eventfd that the ring always reads, so that new work ends the thread's wait. It starts out
  // rung: that first read is the proof that io_uring works.
  const Descriptor doorbell{eventfd(1, EFD_CLOEXEC)};

  std::mutex mutex;  // guards everything below
  std::vector<Posted> arrived;
  bool closed = false;
  std::exception_ptr refusal;
};

class RingThread::Loop {
 public:
  Loop(Inbox& inbox, size_t sharers) : inbox_(inbox), sharers_(sharers) {
    for (uint64_t tag = kDoorbellTag; tag-- > 0;) free_.push_back(tag);
    listen();
    int outcome = 0;
    while (outcome == 0) {
      ring_.enter(/*wait=*/true);
      ring_.reap([&](uint64_t, int result) { outcome = result; });
    }
    if (outcome < 0) {
      throw std::system_error(-outcome, std::generic_category(), "io_uring is unavailable");
    }
    listen();
  }

  void run() {
    while (listening_ || !sets_.empty() || free_.size() < kDoorbellTag) {
      const unsigned started = start_reads();
      const bool expecting = listening_ || free_.size() < kDoorbellTag;
      ring_.enter(/*wait=*/started < kReadsPerCall && expecting);
      ring_.reap([&](uint64_t tag, int result) {
        tag == kDoorbellTag ? answer_doorbell() : complete(tag, result);
      });
    }
  }

  // The kernel has stopped accepting our calls, as when a seccomp filter arrives late. Fails all
  // that has not started. Reads in flight can't be reaped, so they have to keep their buffers.
  void give_up(const std::exception_ptr& refusal) {
    {
      std::lock_guard lock(inbox_.mutex);
      inbox_.refusal = refusal;
      std::ranges::move(inbox_.arrived, std::back_inserter(sets_));
    }
    for (const uint64_t tag : ring_.unsubmitted()) {
      if (tag != kDoorbellTag) end(tag, refusal);
    }
    for (const auto& [set, direct] : sets_) {
      while (const auto item = set->claim()) set->end(*item, BackendKind::kUring, refusal);
    }
  }

 private:
  struct Slot {
    std::shared_ptr<ReadSet> set;
    size_t item = 0;
    Read read{};
    size_t done = 0;
    std::shared_ptr<const Descriptor> descriptor;
    uint32_t block = 0;  // a direct read is of whole blocks, into `bounce`
    Mapping bounce;
  };

  void listen() { ring_.queue_read(inbox_.doorbell.number(), 0, rings_, kDoorbellTag); }

  void answer_doorbell() {
    // Each read may hold a descriptor of its own open.
    max_in_flight_ = std::clamp<size_t>(DescriptorSlot::capacity() / sharers_, 1, kDoorbellTag);
    std::lock_guard lock(inbox_.mutex);
    std::ranges::move(inbox_.arrived, std::back_inserter(sets_));
    inbox_.arrived.clear();
    listening_ = !inbox_.closed;
    if (listening_) listen();
  }

  unsigned start_reads() {
    unsigned started = 0;
    while (started < kReadsPerCall && !sets_.empty() &&
           bytes_in_flight_ < kMaxBytesInFlight / sharers_ &&
           kDoorbellTag - free_.size() < max_in_flight_) {
      const auto item = sets_.front().set->claim();
      if (!item) {
        sets_.pop_front();
        continue;
      }
      const uint64_t tag = free_.back();
      free_.pop_back();
      Slot& slot = slots_[tag];
      slot.set = sets_.front().set;
      slot.item = *item;
      try {
        slot.read = slot.set->begin(*item);
        bytes_in_flight_ += slot.read.into.size();
        if (!sets_.front().direct || !queue_direct(tag)) queue(tag);
        ++started;
      } catch (...) {
        end(tag, std::current_exception());
      }
    }
    return started;
  }

  void queue(uint64_t tag) {
    Slot& slot = slots_[tag];
    slot.block = 0;
    slot.descriptor = slot.read.blob->as_file()->descriptor();
    ring_.queue_read(slot.descriptor->number(), slot.read.offset + slot.done,
                     slot.read.into.subspan(slot.done), tag);
  }

  bool queue_direct(uint64_t tag) {
    Slot& slot = slots_[tag];
    const auto& [blob, offset, into] = slot.read;
    const File* file = blob->as_file();
    const uint32_t block = file->direct_block();
    if (block == 0) return false;
    try {
      slot.descriptor = file->direct_descriptor();
    } catch (const ReadError& error) {
      if (error.code == EINVAL) file->note_direct_refusal(block);
      return false;
    }
    const size_t lead = offset % block, bytes = (lead + into.size() + block - 1) / block * block;
    slot.bounce = bounces_.take(bytes);
    slot.block = block;
    ring_.queue_read(slot.descriptor->number(), offset - lead, {slot.bounce.get(), bytes}, tag);
    return true;
  }

  void complete(uint64_t tag, int result) try {
    Slot& slot = slots_[tag];
    const auto& [blob, offset, into] = slot.read;
    const File* file = blob->as_file();
    if (slot.bounce) {
      unbounce(slot, result);
    } else if (result > 0) {
      slot.done += result;
    } else if (result != -EINTR && result != -EAGAIN) {
      throw result == 0 ? file->cut_short(offset)
                        : ReadError(-result, file->name(), offset + slot.done);
    }
    slot.done == into.size() ? end(tag, nullptr) : queue(tag);
  } catch (...) {
    end(tag, std::current_exception());
  }

  // What a direct read fails to bring, for whatever reason, is left to an ordinary one.
  void unbounce(Slot& slot, int result) {
    const int64_t lead = slot.read.offset % slot.block;
    if (result == -EINVAL) slot.read.blob->as_file()->note_direct_refusal(slot.block);
    slot.done = std::clamp<int64_t>(result - lead, 0, slot.read.into.size());
    std::memcpy(slot.read.into.data(), slot.bounce.get() + lead, slot.done);
    bounces_.give_back(std::move(slot.bounce));
  }

  void end(uint64_t tag, std::exception_ptr error) {
    Slot slot = std::exchange(slots_[tag], {});
    free_.push_back(tag);
    bytes_in_flight_ -= slot.read.into.size();
    slot.descriptor.reset();  // so that a close() straight after the batch really closes it
    slot.set->end(slot.item, slot.block ? BackendKind::kDirect : BackendKind::kUring,
                  std::move(error));
  }

  Inbox& inbox_;
  const size_t sharers_;
  BounceBuffers bounces_{2 * kMaxBytesInFlight / sharers_};  // sizes are rounded up
  Ring ring_{kEntries};
  std::array<std::byte, sizeof(eventfd_t)> rings_;
  bool listening_ = true;
  std::deque<Posted> sets_;
  std::array<Slot, kDoorbellTag> slots_;
  std::vector<uint64_t> free_;
  size_t max_in_flight_ = 0;
  size_t bytes_in_flight_ = 0;
};

RingThread::RingThread(size_t sharers) : inbox_(std::make_shared<Inbox>()) {
  const auto ready = std::make_shared<std::promise<void>>();
  auto outcome = ready->get_future();
  start_thread("fastread-uring", [inbox = inbox_, ready, sharers] {
    std::unique_ptr<Loop> loop;
    try {
      loop = std::make_unique<Loop>(*inbox, sharers);
    } catch (...) {
      return ready->set_exception(std::current_exception());
    }
    ready->set_value();
    try {
      loop->run();
    } catch (...) {
      loop.release()->give_up(std::current_exception());  // leaked, with its buffers
    }
  });
  outcome.get();
}

RingThread::~RingThread() {
  std::lock_guard lock(inbox_->mutex);
  inbox_->closed = true;
  eventfd_write(inbox_->doorbell.number(), 1);
}

std::exception_ptr RingThread::refusal() const {
  std::lock_guard lock(inbox_->mutex);
  return inbox_->refusal;
}

bool RingThread::post(std::shared_ptr<ReadSet> reads, bool direct) {
  std::unique_lock lock(inbox_->mutex);
  if (inbox_->refusal) return false;
  inbox_->arrived.push_back({std::move(reads), direct});
  const bool first = inbox_->arrived.size() == 1;
  lock.unlock();
  if (first) eventfd_write(inbox_->doorbell.number(), 1);
  return true;
}

}  // namespace fastread
