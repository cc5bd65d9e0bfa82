#include "os/os.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

namespace fastread::os {
namespace {

constexpr uint32_t kNetworkFilesystems[] = {
    0x00006969,  // NFS
    0x0000517b,  // SMB
    0xfe534d42,  // SMB2
    0xff534d42,  // CIFS
    0x65735546,  // FUSE and virtiofs
    0x01021997,  // 9p
    0x00c36400,  // Ceph
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x18031977,  // Weka
    0xaad7aaea,  // PanFS
    0x5346414f,  // OpenAFS
    0x6b414653,  // kAFS
};

std::optional<FileStatus> converted(long result, const struct stat& status) {
  if (result != 0) return std::nullopt;
  return FileStatus{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
                    status.st_mtim.tv_sec * 1'000'000'000LL + status.st_mtim.tv_nsec,
                    status.st_mode};
}

rusage thread_usage() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

}  // namespace

const int kDirectFlag = O_DIRECT;

std::optional<FileStatus> status_of(int descriptor) {
  struct stat status;
  // glibc's fstat goes through the kernel's path lookup, which is much slower.
  return converted(syscall(SYS_fstat, descriptor, &status), status);
}

std::optional<FileStatus> status_of(const char* path) {
  struct stat status;
  return converted(stat(path, &status), status);
}

Filesystem filesystem_of(int descriptor) {
  struct statfs filesystem;
  if (fstatfs(descriptor, &filesystem) != 0) return Filesystem::kLocal;
  const uint32_t type = filesystem.f_type;
  if (type == TMPFS_MAGIC) return Filesystem::kMemory;
  return std::ranges::count(kNetworkFilesystems, type) ? Filesystem::kNetwork : Filesystem::kLocal;
}

// mincore would be cheaper, but tells users who can't write the file that all of it is resident.
Residency residency(int descriptor, uint64_t offset) {
  constexpr std::chrono::microseconds kFastestDevice(3), kSlowestHit(50);
  const long blocks_read = thread_usage().ru_inblock;
  const auto began = std::chrono::steady_clock::now();
  std::byte byte;
  const iovec into{&byte, 1};
  ssize_t got = preadv2(descriptor, &into, 1, offset, RWF_NOWAIT);
  const bool refused = got < 0 && errno != EAGAIN;  // as by overlayfs
  if (refused) got = pread(descriptor, &byte, 1, offset);
  const auto took = std::chrono::steady_clock::now() - began;

  // Even RWF_NOWAIT starts a missing page's read, and succeeds if that ends before the kernel looks
  // again, as it often does on a busy machine.
  if (got != 1 || (took > kFastestDevice && thread_usage().ru_inblock != blocks_read)) {
    return Residency::kAbsent;
  }
  // Not every filesystem counts the blocks that it reads.
  return refused && took > kSlowestHit ? Residency::kUnknown : Residency::kResident;
}

void disable_readahead(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM); }

void prefault(const std::byte* mapped, size_t bytes) {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ (Linux 5.14), which older headers lack
  madvise(const_cast<std::byte*>(mapped), bytes, kPopulateRead);
}

void prefer_huge_pages(std::byte* mapped, size_t bytes) { madvise(mapped, bytes, MADV_HUGEPAGE); }

void hide_from_children(std::byte* mapped, size_t bytes) { madvise(mapped, bytes, MADV_DONTFORK); }

void name_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

// Any other policy is the user's choice, and stays.
void set_batch_scheduling(bool batch) {
  const sched_param no_priority{};
  if (sched_getscheduler(0) == (batch ? SCHED_OTHER : SCHED_BATCH)) {
    sched_setscheduler(0, batch ? SCHED_BATCH : SCHED_OTHER, &no_priority);
  }
}

long major_faults() { return thread_usage().ru_majflt; }

}  // namespace fastread::os
