// On the raw system calls, since liburing may not be there.
#include "os/ring.h"

#include <linux/io_uring.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <vector>

#include "os/handles.h"

namespace fastread::os {
namespace {

// IORING_SETUP_COOP_TASKRUN (Linux 5.19), which older headers lack: completions don't interrupt us.
// With DEFER_TASKRUN, reads in flight would never end once io_uring_enter is refused.
constexpr unsigned kCooperative = 1U << 8;

[[noreturn]] void fail(int code) {
  throw std::system_error(code, std::generic_category(), "io_uring is unavailable");
}

int checked(long result) {
  if (result < 0) fail(errno);
  return result;
}

int set_up(unsigned entries, io_uring_params& params) {
  params = {};
  params.flags = kCooperative;
  const int ring = syscall(SYS_io_uring_setup, entries, &params);
  if (ring >= 0 || errno != EINVAL) return checked(ring);
  params = {};
  return checked(syscall(SYS_io_uring_setup, entries, &params));
}

class Uring final : public Ring {
 public:
  explicit Uring(unsigned entries)
      : descriptor_(set_up(entries, params_)),
        queues_(map(std::max(params_.sq_off.array + params_.sq_entries * sizeof(unsigned),
                             params_.cq_off.cqes + params_.cq_entries * sizeof(io_uring_cqe)),
                    IORING_OFF_SQ_RING)),
        submissions_(map(params_.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES)) {
    // This feature came with IORING_OP_READ, in Linux 5.6.
    if (!(params_.features & IORING_FEAT_RW_CUR_POS)) fail(ENOSYS);
    checked(enter());  // a sandbox may allow the one call and not the other
    for (unsigned i = 0; i < params_.sq_entries; ++i) {
      field(params_.sq_off.array + i * sizeof(unsigned)).store(i, std::memory_order_relaxed);
    }
    cancelled_.reserve(entries);
  }

  void queue_read(int descriptor, uint64_t offset, std::span<std::byte> into,
                  uint64_t tag) override {
    io_uring_sqe& entry = submission(submitted_ + queued_++);
    entry = {};
    entry.opcode = IORING_OP_READ;
    entry.fd = descriptor;
    entry.off = offset;
    entry.addr = reinterpret_cast<uintptr_t>(into.data());
    entry.len = std::min<size_t>(into.size(), 1 << 30);
    entry.user_data = tag;
  }

  int submit() override {
    if (queued_ == 0) return 0;
    field(params_.sq_off.tail).store(submitted_ + queued_, std::memory_order_release);
    const long taken = enter();
    const int error = taken < 0 ? errno : 0;
    if (taken > 0) submitted_ += taken, queued_ -= taken;
    while (queued_ > 0) cancelled_.push_back(submission(submitted_ + --queued_).user_data);
    return error;
  }

  // Not in io_uring_enter, where the time would show as iowait, and which may be refused.
  void wait() override {
    if (!cancelled_.empty() || completed()) return;
    pollfd events[] = {{doorbell_.number(), POLLIN, 0}, {descriptor_.number(), POLLIN, 0}};
    eventfd_t count;
    if (poll(events, 2, -1) > 0 && events[0].revents) eventfd_read(doorbell_.number(), &count);
  }

  void wake() override { eventfd_write(doorbell_.number(), 1); }

  std::optional<Completion> reap() override {
    if (!cancelled_.empty()) {
      const uint64_t tag = cancelled_.back();
      cancelled_.pop_back();
      return Completion{tag, -ECANCELED};
    }
    if (!completed()) return std::nullopt;
    const auto* entries = reinterpret_cast<io_uring_cqe*>(queues_.get() + params_.cq_off.cqes);
    const io_uring_cqe entry = entries[reaped_ & (params_.cq_entries - 1)];
    field(params_.cq_off.head).store(++reaped_, std::memory_order_release);
    return Completion{entry.user_data, entry.res};
  }

 private:
  long enter() const {
    return syscall(SYS_io_uring_enter, descriptor_.number(), queued_, 0, 0, nullptr, 0);
  }
  bool completed() const {
    return field(params_.cq_off.tail).load(std::memory_order_acquire) != reaped_;
  }
  io_uring_sqe& submission(unsigned position) const {
    return reinterpret_cast<io_uring_sqe*>(submissions_.get())[position & (params_.sq_entries - 1)];
  }
  std::atomic_ref<unsigned> field(uint32_t offset) const {
    return std::atomic_ref(*reinterpret_cast<unsigned*>(queues_.get() + offset));
  }
  // A forked child that touched it would steal our completions.
  Mapping map(size_t bytes, uint64_t what) const {
    auto mapped =
        map_for_this_process(bytes, MAP_SHARED | MAP_POPULATE, descriptor_.number(), what);
    if (!mapped) fail(errno);
    return mapped;
  }

  io_uring_params params_;
  const Descriptor descriptor_;
  const Descriptor doorbell_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
  const Mapping queues_;
  const Mapping submissions_;
  unsigned submitted_ = 0, queued_ = 0, reaped_ = 0;
  std::vector<uint64_t> cancelled_;
};

}  // namespace

std::unique_ptr<Ring> Ring::make(unsigned entries) { return std::make_unique<Uring>(entries); }

}  // namespace fastread::os
