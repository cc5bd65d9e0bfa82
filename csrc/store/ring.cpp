#include "store/ring.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace fastread {
namespace {

// IORING_SETUP_SINGLE_ISSUER and IORING_SETUP_DEFER_TASKRUN (Linux 6.1), which older headers lack.
// Completions then wait for our next call instead of interrupting us.
constexpr unsigned kDeferredCompletions = 1U << 12 | 1U << 13;

[[noreturn]] void fail(int code) {
  throw std::system_error(code, std::generic_category(), "io_uring is unavailable");
}

int set_up(unsigned entries, io_uring_params& params) {
  for (const unsigned flags : {kDeferredCompletions, 0U}) {
    params = {};
    params.flags = flags;
    if (const int ring = syscall(SYS_io_uring_setup, entries, &params); ring >= 0) return ring;
    if (errno != EINVAL) break;
  }
  fail(errno);
}

}  // namespace

Ring::Ring(unsigned entries)
    : descriptor_(set_up(entries, params_)),
      rings_(map(std::max(params_.sq_off.array + params_.sq_entries * sizeof(unsigned),
                          params_.cq_off.cqes + params_.cq_entries * sizeof(io_uring_cqe)),
                 IORING_OFF_SQ_RING)),
      submissions_(map(params_.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES)) {
  if (!(params_.features & IORING_FEAT_SINGLE_MMAP)) fail(ENOSYS);
  for (unsigned i = 0; i < params_.sq_entries; ++i) {
    field(params_.sq_off.array + i * sizeof(unsigned)).store(i, std::memory_order_relaxed);
  }
}

void Ring::queue_read(int descriptor, uint64_t offset, std::span<std::byte> into, uint64_t tag) {
  auto tail = field(params_.sq_off.tail);
  const unsigned next = tail.load(std::memory_order_relaxed);
  io_uring_sqe& entry = submission(next);
  entry = {};
  entry.opcode = IORING_OP_READ;
  entry.fd = descriptor;
  entry.off = offset;
  entry.addr = reinterpret_cast<uintptr_t>(into.data());
  entry.len = std::min<size_t>(into.size(), 1 << 30);  // the rest follows as after a short read
  entry.user_data = tag;
  tail.store(next + 1, std::memory_order_release);
  ++queued_;
}

void Ring::enter(bool wait) {
  const int submitted = syscall(SYS_io_uring_enter, descriptor_.number(), queued_, wait ? 1 : 0,
                                IORING_ENTER_GETEVENTS, nullptr, 0);
  if (submitted >= 0) {
    queued_ -= submitted;
  } else if (errno != EINTR && errno != EAGAIN && errno != EBUSY && errno != ENOMEM) {
    fail(errno);
  }
}

std::vector<uint64_t> Ring::unsubmitted() const {
  std::vector<uint64_t> tags;
  const unsigned tail = field(params_.sq_off.tail).load(std::memory_order_relaxed);
  for (unsigned at = tail - queued_; at != tail; ++at) tags.push_back(submission(at).user_data);
  return tags;
}

// A forked child that touched it would steal our completions.
Mapping Ring::map(size_t bytes, uint64_t what) const {
  Mapping mapped =
      map_for_this_process(bytes, MAP_SHARED | MAP_POPULATE, descriptor_.number(), what);
  if (!mapped) fail(errno);
  return mapped;
}

}  // namespace fastread
