#include "store/remote/disk_budget.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>
#include <thread>
#include <vector>

#include "os/handles.h"
#include "store/process.h"

namespace fastread {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Other programs are left this much of the disk, or a twentieth of a small one.
constexpr uint64_t kSpareDiskBytes = 256 << 20;
// Evicting lists the whole folder, so it frees this share of the budget at once.
constexpr uint64_t kBudgetPerEvictedByte = 20;
// A process that holds the lock for longer has probably been suspended.
constexpr auto kLongestLockWait = 1s;

struct Usage {
  uint64_t checksum() const { return ~(bytes * 31 + oldest_use_ns); }

  uint64_t bytes = 0;
  int64_t oldest_use_ns = 0;  // no file was last used before this
  uint64_t stored_checksum = 0;
};

// A lock of lockf() belongs to the whole process, so its threads take turns.
struct ThreadsLock : std::mutex {};

bool lock(const Descriptor& file) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestLockWait;
  while (lockf(file.number(), F_TLOCK, 0) != 0) {
    const bool held = errno == EAGAIN || errno == EACCES;
    if (!held || std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

// Counts the files. If they take more than `most`, evicts those last used before `before_ns`.
Usage count_and_evict(const fs::path& folder, uint64_t most, int64_t before_ns) {
  std::vector<std::pair<os::FileStatus, fs::path>> files;
  Usage usage{.oldest_use_ns = wall_clock_ns()};
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.extension() != kSegmentSuffix) continue;
    if (const auto status = os::status_of(path.c_str())) {
      files.emplace_back(*status, path);
      usage.bytes += status->size;
    }
  }
  std::ranges::sort(files, {}, [](const auto& file) { return file.first.mtime_ns; });
  if (usage.bytes > most) most -= most / kBudgetPerEvictedByte;
  for (const auto& [status, path] : files) {
    if (usage.bytes <= most || status.mtime_ns >= before_ns) {
      usage.oldest_use_ns = std::min(usage.oldest_use_ns, status.mtime_ns);
      break;
    }
    // Emptied first, since a process that has it open would keep its room.
    if (truncate(path.c_str(), 0) == 0 && unlink(path.c_str()) == 0) usage.bytes -= status.size;
  }
  return usage;
}

// Adds the segment to the total in `ledger`, which is locked, if there is room.
bool charge(const Descriptor& ledger, const fs::path& folder, const NewSegment& segment,
            uint64_t budget) {
  Usage usage;
  const bool sound = pread(ledger.number(), &usage, sizeof usage, 0) == sizeof usage &&
                     usage.stored_checksum == usage.checksum();
  if (!sound) usage = count_and_evict(folder, UINT64_MAX, 0);

  if (budget == kTenthOfDisk) budget = (fs::space(folder).available + usage.bytes) / 10;
  if (segment.bytes > budget) return false;

  const uint64_t most = budget - segment.bytes;
  if (usage.bytes > most && usage.oldest_use_ns < segment.opened_at_ns) {
    usage = count_and_evict(folder, most, segment.opened_at_ns);
  }
  const bool fits = usage.bytes <= most && disk_has_room(ledger.number(), segment.bytes);
  if (fits) usage.bytes += segment.bytes;
  usage.stored_checksum = usage.checksum();
  return pwrite(ledger.number(), &usage, sizeof usage, 0) == sizeof usage && fits;
}

bool create(const NewSegment& segment) {
  const Descriptor file(open(segment.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const bool made = ftruncate(file.number(), segment.bytes) == 0 &&
                    write(file.number(), segment.label.data(), segment.label.size()) >= 0;
  if (!made) unlink(segment.path.c_str());
  return made;
}

}  // namespace

bool disk_has_room(int descriptor, uint64_t bytes) {
  struct statvfs disk;
  if (fstatvfs(descriptor, &disk) != 0) return false;
  const uint64_t unit = disk.f_frsize;
  return disk.f_bavail * unit >= std::min(kSpareDiskBytes, disk.f_blocks * unit / 20) + bytes;
}

bool make_segment(const NewSegment& segment, uint64_t budget) try {
  const fs::path folder = fs::path(segment.path).parent_path();
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  std::lock_guard turn(of_this_process<ThreadsLock>());
  const Descriptor ledger(open((folder / "usage").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock(ledger)) return false;
  const auto status = os::status_of(segment.path.c_str());
  if (status && status->size == segment.bytes) return true;
  return charge(ledger, folder, segment, budget) && create(segment);
} catch (const fs::filesystem_error&) {
  return false;
}

}  // namespace fastread
