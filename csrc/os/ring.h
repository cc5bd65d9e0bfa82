// A queue of reads that the kernel runs side by side: as much of io_uring as reading needs.
//
// Ownership: the kernel writes into a read's buffer until its completion has been reaped, even
// after the ring is destroyed. Threads: only the one that made the ring, but for wake().
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace fastread::os {

class Ring {
 public:
  struct Completion {
    uint64_t tag;
    int result;  // a count, which may be short, or a negated errno
  };

  // Throws std::system_error where there is no io_uring, or the kernel refuses it.
  static std::unique_ptr<Ring> make(unsigned entries);
  virtual ~Ring() = default;

  // The caller keeps no more than `entries` reads between queue_read() and reap().
  virtual void queue_read(int descriptor, uint64_t offset, std::span<std::byte> into,
                          uint64_t tag) = 0;

  // Submits what is queued, and returns 0 or the kernel's errno. Every read completes either way:
  // those that the kernel did not take, at once and with ECANCELED.
  virtual int submit() = 0;

  // Blocks until there is something to reap, or wake() has been called. It may return sooner.
  virtual void wait() = 0;
  virtual void wake() = 0;

  virtual std::optional<Completion> reap() = 0;
};

}  // namespace fastread::os
