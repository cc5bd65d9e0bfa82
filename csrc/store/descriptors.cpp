#include "store/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <thread>
#include <vector>

#include "store/errors.h"
#include "store/process.h"

namespace fastread {
namespace {

// Most recently used first. Never destroyed: detached threads may use it while the process exits.
auto& kept = *new std::list<DescriptorSlot*>;

constinit std::atomic<bool> scarce_kept = false;

// open() gives the lowest free number, so one from here on shows that few are left.
int first_scarce_number() {
  const size_t half = std::min<size_t>(DescriptorSlot::capacity(), INT_MAX / 2);
  return half + half / 4 * 3;
}

size_t kept_count() {
  std::lock_guard lock(process_mutex());
  return kept.size();
}

// Says whether another try may find a descriptor. Those that other threads have only just opened
// are not yet kept, hence the first few waits; reads may be stuck, hence the last.
bool make_room(int tries) {
  constexpr int kFewestTries = 10, kMostTries = 10'000;
  if (DescriptorSlot::close_idle() > 0) return true;
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return tries < (kept_count() > 0 ? kMostTries : kFewestTries);
}

}  // namespace

std::shared_ptr<const Descriptor> open_for_reading(const std::string& path, int flags) {
  for (int tries = 1;; ++tries) {
    // O_NONBLOCK keeps a FIFO from hanging the open. Left set, it would make io_uring give EAGAIN.
    const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (number >= 0) {
      fcntl(number, F_SETFL, flags);
      return std::make_shared<Descriptor>(number);
    }
    const int code = errno;
    const bool passing = code == EINTR || ((code == EMFILE || code == ENFILE) && make_room(tries));
    if (!passing) throw ReadError(code, path);
  }
}

size_t read_fully(const Descriptor& descriptor, const std::string& path, uint64_t offset,
                  std::span<std::byte> into) {
  constexpr size_t kMaxCallBytes = 1 << 30;  // macOS refuses more than INT_MAX
  size_t done = 0;
  while (done < into.size()) {
    const size_t bytes = std::min(into.size() - done, kMaxCallBytes);
    const ssize_t got = pread(descriptor.number(), &into[done], bytes, offset + done);
    if (got == 0) break;
    if (got > 0) {
      done += got;
    } else if (errno != EINTR && errno != EAGAIN) {
      throw ReadError(errno, path, offset + done);
    }
  }
  return done;
}

DescriptorSlot::~DescriptorSlot() {
  std::lock_guard lock(process_mutex());
  if (descriptor_) kept.erase(place_);
}

std::shared_ptr<const Descriptor> DescriptorSlot::get() {
  std::lock_guard lock(process_mutex());
  if (descriptor_) kept.splice(kept.begin(), kept, place_);
  return descriptor_;
}

void DescriptorSlot::keep(std::shared_ptr<const Descriptor> descriptor) {
  const bool scarce = descriptor->number() >= first_scarce_number();
  evict_down_to(scarce ? kept_count() / 2 : capacity() - 1);
  std::lock_guard lock(process_mutex());
  if (descriptor_) return;
  place_ = kept.insert(kept.begin(), this);
  number_ = descriptor->number();
  descriptor_ = std::move(descriptor);
  if (scarce) scarce_kept = true;
}

void DescriptorSlot::close_scarce() {
  if (!scarce_kept.load(std::memory_order_relaxed)) return;
  const int first = first_scarce_number();
  evict_down_to(0, first);
  std::lock_guard lock(process_mutex());
  scarce_kept = std::ranges::any_of(kept, [&](auto* slot) { return slot->number() >= first; });
}

size_t DescriptorSlot::capacity() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::max<rlim_t>(2, limit.rlim_cur / 2);
}

size_t DescriptorSlot::evict_down_to(size_t count, int from_number) {
  std::vector<std::shared_ptr<const Descriptor>> closing;  // after the lock: close may block
  std::lock_guard lock(process_mutex());
  for (auto place = kept.end(); kept.size() > count && place != kept.begin();) {
    DescriptorSlot& slot = **--place;
    if (slot.descriptor_.use_count() > 1) continue;  // in use, so evicting it would free nothing
    if (slot.number_ < from_number) continue;
    slot.number_ = -1;
    closing.push_back(std::move(slot.descriptor_));
    place = kept.erase(place);
  }
  return closing.size();
}

}  // namespace fastread
