#include "os/os.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <system_error>

#include "os/ring.h"

#ifdef __APPLE__
#include <sys/mount.h>
#define st_mtim st_mtimespec
#endif

namespace fastread::os {
namespace {

std::optional<FileStatus> converted(int result, const struct stat& status) {
  if (result != 0) return std::nullopt;
  return FileStatus{
      static_cast<uint64_t>(status.st_dev), status.st_ino, static_cast<uint64_t>(status.st_size),
      status.st_mtim.tv_sec * 1'000'000'000LL + status.st_mtim.tv_nsec, status.st_mode};
}

}  // namespace

const int kDirectFlag = 0;

std::optional<FileStatus> status_of(int descriptor) {
  struct stat status;
  return converted(fstat(descriptor, &status), status);
}

std::optional<FileStatus> status_of(const char* path) {
  struct stat status;
  return converted(stat(path, &status), status);
}

// POSIX itself has no way to ask.
Filesystem filesystem_of([[maybe_unused]] int descriptor) {
#ifdef __APPLE__
  struct statfs filesystem;
  if (fstatfs(descriptor, &filesystem) == 0 && !(filesystem.f_flags & MNT_LOCAL)) {
    return Filesystem::kNetwork;
  }
#endif
  return Filesystem::kLocal;
}

// Only the time that a read takes can tell.
Residency residency(int descriptor, uint64_t offset) {
  constexpr std::chrono::microseconds kSlowestHit(20);
  const auto began = std::chrono::steady_clock::now();
  std::byte byte;
  const bool hit = pread(descriptor, &byte, 1, offset) == 1 &&
                   std::chrono::steady_clock::now() - began < kSlowestHit;
  return hit ? Residency::kResident : Residency::kUnknown;
}

void disable_readahead([[maybe_unused]] int descriptor) {
#if defined(__APPLE__)
  fcntl(descriptor, F_RDAHEAD, 0);
#elif defined(POSIX_FADV_RANDOM)
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
#endif
}

void prefault(const std::byte*, size_t) {}
void prefer_huge_pages(std::byte*, size_t) {}
void hide_from_children(std::byte*, size_t) {}
void name_thread(const char*) {}
void set_batch_scheduling(bool) {}

// The whole process's, which only makes a mapped copy give up sooner.
long major_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_majflt;
}

std::unique_ptr<Ring> Ring::make(unsigned) {
  throw std::system_error(ENOSYS, std::generic_category(), "this build has no io_uring");
}

}  // namespace fastread::os
