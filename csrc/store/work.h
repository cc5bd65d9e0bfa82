// Numbered items that several threads share: each is claimed once and then settled once.
//
// Ownership: whoever may still claim or settle holds a shared_ptr. Once finished() has been called,
// claim() is all that is left to call, and it touches nothing but this object.
// Threads: any.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

namespace fastread {

class Work {
 public:
  // `count` is at least 1.
  explicit Work(size_t count) : count_(count), unsettled_(count) {}
  virtual ~Work() = default;

  size_t count() const { return count_; }

  // The next item, or nothing if none is left. If the work has stopped, settles the rest unseen.
  std::optional<size_t> claim() {
    const size_t item = next_.fetch_add(1, std::memory_order_relaxed);
    if (item >= count_) return std::nullopt;
    if (!stopped()) return item;
    const size_t rest = next_.exchange(count_, std::memory_order_relaxed);
    settle(1 + (rest < count_ ? count_ - rest : 0));
    return std::nullopt;
  }

  void settle(size_t items = 1) {
    if (unsettled_.fetch_sub(items, std::memory_order_acq_rel) == items) finished();
  }

  virtual bool stopped() const = 0;

 protected:
  // Called once, by the thread that settles the last item.
  virtual void finished() noexcept = 0;

 private:
  const size_t count_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> unsettled_;
};

}  // namespace fastread
