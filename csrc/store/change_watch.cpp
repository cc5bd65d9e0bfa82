#include "store/change_watch.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <string>

#include "store/process.h"

namespace fastread {
namespace {

// Watches are rationed for each user, and editors need some too.
constexpr size_t kMaxFiles = 2048;

constinit std::atomic<uint64_t> last_id = 0;
// Guarded by process_mutex(). Never destroyed: detached threads may use it while the process exits.
auto& current = *new std::weak_ptr<ChangeWatch>;

}  // namespace

ChangeWatch::ChangeWatch() : instance_(inotify_init1(IN_CLOEXEC)), id_(++last_id) {}

std::shared_ptr<ChangeWatch> ChangeWatch::quiet(std::shared_ptr<ChangeWatch>& holder) {
  std::shared_ptr<ChangeWatch> spoilt, previous;  // closed after the lock, which takes milliseconds
  std::lock_guard lock(process_mutex());
  auto watch = current.lock();
  if (!watch || !watch->has_seen_nothing()) {
    spoilt = std::move(watch);
    current = watch = std::make_shared<ChangeWatch>();
  }
  previous = std::move(holder);
  holder = watch;
  return watch->instance_.number() >= 0 ? watch : nullptr;
}

bool ChangeWatch::full() const { return attempts_ >= kMaxFiles; }

bool ChangeWatch::add(const Descriptor& file) {
  ++attempts_;
  const std::string same_file = "/proc/self/fd/" + std::to_string(file.number());
  // A write through a mapping shows only once the writer lets go of the file.
  return inotify_add_watch(instance_.number(), same_file.c_str(), IN_MODIFY | IN_CLOSE_WRITE) >= 0;
}

bool ChangeWatch::has_seen_nothing() const {
  int queued_bytes = 1;
  return ioctl(instance_.number(), FIONREAD, &queued_bytes) == 0 && queued_bytes == 0;
}

}  // namespace fastread
