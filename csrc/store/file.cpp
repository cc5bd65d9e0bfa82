#include "store/file.h"

#include <sys/stat.h>

namespace fastread {
namespace {

FileVersion current_version(std::string path, const Descriptor& descriptor) {
  const auto status = os::status_of(descriptor.number());
  if (!status) throw ReadError(errno, path);
  if (!S_ISREG(status->mode)) throw ReadError(S_ISDIR(status->mode) ? EISDIR : EINVAL, path);
  return {std::move(path), status->device, status->inode, status->size, status->mtime_ns, {}};
}

}  // namespace

File::File(FileVersion version) : version_(std::move(version)) {
  filesystem_ = os::filesystem_of(descriptor()->number());
}

File::File(const std::string& path) : File(path, open_for_reading(path)) {}

File::File(const std::string& path, std::shared_ptr<const Descriptor> opened)
    : version_(current_version(path, *opened)), known_by_path_(true) {
  slot_.keep(std::move(opened));
}

std::shared_ptr<const File> File::for_ranges(const std::string& path) {
  const auto opened = open_for_reading(path);
  const std::shared_ptr<File> file(new File(path, opened));
  os::disable_readahead(opened->number());
  file->filesystem_ = os::filesystem_of(opened->number());
  return file;
}

std::shared_ptr<const Descriptor> File::descriptor(bool direct) const {
  if (auto known = descriptor_if_open(direct)) return known;
  auto opened = open_for_reading(name(), direct ? os::kDirectFlag : 0);
  // Readahead would move 20 to 100 times the bytes that small rows need.
  os::disable_readahead(opened->number());
  version_.check_identity(*opened);
  (direct ? direct_slot_ : slot_).keep(opened);
  return opened;
}

// Trying needs no statx, which only recent kernels and some filesystems answer.
void File::note_direct_refusal(uint32_t block) const {
  constexpr uint32_t kLargestBlockBytes = 4096;
  direct_block_.compare_exchange_strong(block, block < kLargestBlockBytes ? kLargestBlockBytes : 0);
}

void File::read(uint64_t offset, std::span<std::byte> into) const {
  if (read_fully(*descriptor(), name(), offset, into) < into.size()) throw cut_short(offset);
}

// A batch may check hundreds of shards, so the usual case takes one system call and no lock. If the
// number has meanwhile gone to another file, the status differs.
void File::verify(uint64_t end) const {
  const int number = slot_.number();
  const auto now = number >= 0 ? os::status_of(number) : os::status_of(name().c_str());
  if (now && version_.matches(*now)) return;
  version_.check_contents(*descriptor(), known_by_path_ ? size() : end);
}

bool File::is_at_its_path() const {
  const auto now = os::status_of(name().c_str());
  return now && version_.matches(*now);
}

Residency File::residency(uint64_t offset) const {
  if (filesystem_ == os::Filesystem::kMemory) return Residency::kResident;
  return os::residency(descriptor()->number(), offset);
}

const std::byte* File::map(bool required) const {
  if (!required && !mapping_.fits_under_cap()) return nullptr;
  const auto opened = descriptor();
  const std::byte* mapped = mapping_.map(*opened);
  if (mapped || !required) return mapped;
  ReadError error(std::string("io='mmap' can't map it: ") + std::strerror(errno), name());
  error.code = ENODEV;
  throw error;
}

void File::prefault(uint64_t offset, uint64_t bytes) const noexcept try {
  if (const std::byte* mapped = profile().may_block ? nullptr : mapping(/*required=*/false)) {
    const uint64_t into_page = offset % sysconf(_SC_PAGESIZE);
    os::prefault(mapped + offset - into_page, bytes + into_page);
  }
} catch (const std::exception&) {
  // Only a hint. Whatever is wrong with the file, the reads will report it.
}

}  // namespace fastread
