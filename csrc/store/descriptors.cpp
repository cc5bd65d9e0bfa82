#include "store/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "store/errors.h"
#include "store/process.h"

namespace fastread {
namespace {

// Most recently used first. Never destroyed: detached threads may use it while the process exits.
auto& kept = *new std::list<DescriptorSlot*>;

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::shared_ptr<const Descriptor> Descriptor::open(const std::string& path, int flags) {
  for (bool evicted = false;;) {
    // O_NONBLOCK keeps a FIFO from hanging the open. Left set, it would make io_uring give EAGAIN.
    const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (number >= 0) {
      fcntl(number, F_SETFL, flags);
      return std::make_shared<Descriptor>(number);
    }
    if (errno == EINTR) continue;
    if (evicted || (errno != EMFILE && errno != ENFILE)) throw ReadError(errno, path);
    DescriptorSlot::evict_down_to(0);
    evicted = true;
  }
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
  evict_down_to(capacity() - 1);
  std::lock_guard lock(process_mutex());
  if (descriptor_) return;
  place_ = kept.insert(kept.begin(), this);
  descriptor_ = std::move(descriptor);
}

size_t DescriptorSlot::capacity() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::max<rlim_t>(2, limit.rlim_cur / 2);
}

size_t DescriptorSlot::evict_down_to(size_t count) {
  std::vector<std::shared_ptr<const Descriptor>> closing;  // after the lock: close may block
  std::lock_guard lock(process_mutex());
  for (auto place = kept.end(); kept.size() > count && place != kept.begin();) {
    DescriptorSlot& slot = **--place;
    if (slot.descriptor_.use_count() > 1) continue;  // in use, so evicting it would free nothing
    closing.push_back(std::move(slot.descriptor_));
    place = kept.erase(place);
  }
  return closing.size();
}

}  // namespace fastread
