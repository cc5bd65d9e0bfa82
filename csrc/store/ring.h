// As much of io_uring as reading needs, on the raw system calls, since liburing may not be there.
//
// Ownership: the kernel writes into a read's buffer until its completion has been reaped, even
// after the ring is destroyed. Threads: only the one that made the ring.
#pragma once

#include <linux/io_uring.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "store/descriptors.h"
#include "store/mapping.h"

namespace fastread {

class Ring {
 public:
  // Throws std::system_error where the kernel refuses.
  explicit Ring(unsigned entries);

  // The caller keeps no more than `entries` reads queued or in flight.
  void queue_read(int descriptor, uint64_t offset, std::span<std::byte> into, uint64_t tag);

  // Submits what is queued and, with `wait`, blocks until something completes or a signal comes.
  // Throws std::system_error if the kernel has stopped accepting the call.
  void enter(bool wait);

  // After enter() has thrown: the tags of the reads that the kernel never saw.
  std::vector<uint64_t> unsubmitted() const;

  // Calls visit(tag, result) for each completion; `result` is a count or a negated errno.
  template <class Visit>
  void reap(Visit&& visit) {
    auto head = field(params_.cq_off.head);
    const unsigned tail = field(params_.cq_off.tail).load(std::memory_order_acquire);
    const auto* completions = reinterpret_cast<io_uring_cqe*>(rings_.get() + params_.cq_off.cqes);
    for (unsigned next = head.load(std::memory_order_relaxed); next != tail; ++next) {
      const io_uring_cqe& completion = completions[next & (params_.cq_entries - 1)];
      const uint64_t tag = completion.user_data;
      const int result = completion.res;
      head.store(next + 1, std::memory_order_release);
      visit(tag, result);
    }
  }

 private:
  io_uring_sqe& submission(unsigned position) const {
    return reinterpret_cast<io_uring_sqe*>(submissions_.get())[position & (params_.sq_entries - 1)];
  }
  Mapping map(size_t bytes, uint64_t what) const;
  std::atomic_ref<unsigned> field(uint32_t offset) const {
    return std::atomic_ref(*reinterpret_cast<unsigned*>(rings_.get() + offset));
  }

  io_uring_params params_{};
  Descriptor descriptor_;
  Mapping rings_;
  Mapping submissions_;
  unsigned queued_ = 0;
};

}  // namespace fastread
