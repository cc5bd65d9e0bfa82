#include "store/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "store/process.h"

namespace fastread {
namespace {

constexpr uint32_t kRemoteFilesystems[] = {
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

// Page tables take 2 MB for each GB touched and are not reclaimed, so no more is mapped than could
// be resident. The count leaves most of vm.max_map_count to the rest of the program.
constexpr size_t kMaxMappings = 16384;
constinit std::atomic<uint64_t> mapped_bytes = 0;
constinit std::atomic<size_t> mapped_files = 0;

}  // namespace

File::File(FileVersion version) : version_(std::move(version)) {
  struct statfs filesystem;
  if (fstatfs(descriptor()->number(), &filesystem) == 0) {
    const uint32_t type = filesystem.f_type;
    remote_ = std::ranges::count(kRemoteFilesystems, type);
    in_memory_ = type == TMPFS_MAGIC;
  }
}

File::File(std::string path) : remote_(true) {  // asking would cost a network a round trip
  auto opened = Descriptor::open(path);
  struct stat status;
  if (fstat(opened->number(), &status) != 0) throw ReadError(errno, path);
  if (!S_ISREG(status.st_mode)) throw ReadError(S_ISDIR(status.st_mode) ? EISDIR : EINVAL, path);
  const int64_t mtime_ns = status.st_mtim.tv_sec * 1'000'000'000LL + status.st_mtim.tv_nsec;
  version_ = {std::move(path),          status.st_dev, status.st_ino,
              uint64_t(status.st_size), mtime_ns,      {}};
  slot_.keep(std::move(opened));
}

File::~File() {
  if (const std::byte* mapped = mapping_) {
    munmap(const_cast<std::byte*>(mapped), size());
    mapped_bytes -= size();
    --mapped_files;
  }
}

std::shared_ptr<const Descriptor> File::descriptor() const { return descriptor_in(slot_, 0); }

std::shared_ptr<const Descriptor> File::direct_descriptor() const {
  return descriptor_in(direct_slot_, O_DIRECT);
}

// Trying needs no statx, which only recent kernels and some filesystems answer.
void File::note_direct_refusal(uint32_t block) const {
  constexpr uint32_t kLargestBlockBytes = 4096;
  direct_block_.compare_exchange_strong(block, block < kLargestBlockBytes ? kLargestBlockBytes : 0);
}

std::shared_ptr<const Descriptor> File::descriptor_in(DescriptorSlot& slot, int flags) const {
  if (auto kept = slot.get()) return kept;
  auto opened = Descriptor::open(name(), flags);
  struct stat status;
  if (fstat(opened->number(), &status) != 0) throw ReadError(errno, name());
  check_identity(status);
  // Readahead would move 20 to 100 times the bytes that small rows need.
  posix_fadvise(opened->number(), 0, 0, POSIX_FADV_RANDOM);
  slot.keep(opened);
  return opened;
}

void File::read(uint64_t offset, std::span<std::byte> into) const {
  if (read_fully(*descriptor(), name(), offset, into) < into.size()) throw cut_short(offset);
}

Residency File::residency(uint64_t offset) const {
  if (in_memory_) return Residency::kResident;
  // mincore would be cheaper, but tells users who can't write the file that all of it is resident.
  std::byte byte;
  const iovec into{&byte, 1};
  const ssize_t got = preadv2(descriptor()->number(), &into, 1, offset, RWF_NOWAIT);
  if (got == 1) return Residency::kResident;
  return got == 0 || errno == EAGAIN ? Residency::kAbsent : Residency::kUnknown;
}

const std::byte* File::map(bool required) const {
  if (!required && (mapped_bytes + size() > memory_limit() || mapped_files >= kMaxMappings)) {
    return nullptr;
  }
  const auto opened = descriptor();
  void* address = mmap(nullptr, size(), PROT_READ, MAP_SHARED, opened->number(), 0);
  if (address == MAP_FAILED) {
    if (!required) return nullptr;
    ReadError error(std::string("io='mmap' can't map it: ") + std::strerror(errno), name());
    error.code = ENODEV;
    throw error;
  }
  madvise(address, size(), MADV_RANDOM);

  const std::byte* other = nullptr;
  if (!mapping_.compare_exchange_strong(other, static_cast<const std::byte*>(address))) {
    munmap(address, size());
    return other;
  }
  mapped_bytes += size();
  ++mapped_files;
  return static_cast<const std::byte*>(address);
}

void File::prefault(uint64_t offset, uint64_t bytes) const noexcept try {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ (Linux 5.14), which older headers lack
  if (const std::byte* mapped = remote_ ? nullptr : mapping(/*required=*/false)) {
    const uint64_t into_page = offset % sysconf(_SC_PAGESIZE);
    madvise(const_cast<std::byte*>(mapped) + offset - into_page, bytes + into_page, kPopulateRead);
  }
} catch (const std::exception&) {
  // Only a hint. Whatever is wrong with the file, the reads will report it.
}

void File::verify(uint64_t end) const {
  struct stat status;
  const auto kept = slot_.get();
  // glibc's fstat goes through the kernel's path lookup, which is much slower.
  if ((kept ? syscall(SYS_fstat, kept->number(), &status) : stat(name().c_str(), &status)) != 0) {
    throw ReadError(errno, name());
  }
  check_identity(status);
  if (is_unchanged(status)) return;

  const uint64_t size_now = status.st_size;
  const auto survives = [&](const auto& sample) {
    std::string now(sample.second.size(), '\0');
    now.resize(
        read_fully(*descriptor(), name(), sample.first, std::as_writable_bytes(std::span(now))));
    return sample.second.starts_with(now);
  };
  if (size_now >= size() || !std::ranges::all_of(version_.samples, survives)) {
    throw ReadError("the file has changed since it was opened; open it again", name());
  }
  if (end > size_now) {
    throw ReadError("the file has been cut short (truncated) here since it was opened", name(),
                    size_now);
  }
}

bool File::is_unchanged(const struct stat& status) const {
  const int64_t mtime_ns = status.st_mtim.tv_sec * 1'000'000'000LL + status.st_mtim.tv_nsec;
  return static_cast<uint64_t>(status.st_size) == size() && mtime_ns == version_.mtime_ns;
}

void File::check_identity(const struct stat& status) const {
  // Some network filesystems number a file anew whenever they look it up.
  if ((status.st_dev != version_.device || status.st_ino != version_.inode) &&
      !(remote_ && is_unchanged(status))) {
    throw ReadError("the file has been replaced since it was opened; open it again", name());
  }
}

size_t read_fully(const Descriptor& descriptor, const std::string& path, uint64_t offset,
                  std::span<std::byte> into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t got = pread(descriptor.number(), &into[done], into.size() - done, offset + done);
    if (got == 0) break;
    if (got > 0) {
      done += got;
    } else if (errno != EINTR && errno != EAGAIN) {
      throw ReadError(errno, path, offset + done);
    }
  }
  return done;
}

}  // namespace fastread
