#include "store/remote/disk_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "codec/crc32c.h"
#include "store/descriptors.h"
#include "store/fault_guard.h"
#include "store/file_mapping.h"
#include "store/process.h"

namespace fastread {
namespace {

constexpr char kFormatVersion[] = "1";  // a part of each file's name and checksums
constexpr uint64_t kLabelBytes = 1024;  // see disk_cache.py
constexpr uint64_t kPageBytes = 4096;
// Room is taken a segment at a time, so a blob has at least 16 unless they would be tiny.
constexpr uint64_t kFewestSegments = 16, kSmallestSegment = 256 << 10, kLargestSegment = 16 << 20;
// Copied from a mapping at a time, and checked while it is in the L1 cache.
constexpr uint64_t kMappedPortionBytes = 12 << 10;
// How often a file that is being read has its time set, which protects it from eviction.
constexpr int64_t kTouchIntervalNs = 1'000'000'000;

uint64_t divide_up(uint64_t value, uint64_t by) { return (value + by - 1) / by; }

uint64_t fnv1a(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

template <class T>
bool read_all(const Descriptor& file, uint64_t offset, std::vector<T>& into) {
  const ssize_t bytes = into.size() * sizeof(T);
  return pread(file.number(), into.data(), bytes, offset) == bytes;
}

bool write_all(const Descriptor& file, uint64_t offset, std::span<const std::byte> bytes) {
  return pwrite(file.number(), bytes.data(), bytes.size(), offset) == std::ssize(bytes);
}

}  // namespace

struct DiskCopy::Segment {
  Segment(std::string file, uint64_t length) : path(std::move(file)), bytes(length) {}

  std::shared_ptr<const Descriptor> descriptor() {
    if (auto kept = slot.get()) return kept;
    auto opened = std::make_shared<const Descriptor>(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (opened->number() >= 0) slot.keep(opened);
    return opened;  // if it is not open, each use of it fails
  }

  // Never on a network: a page fault that is stuck holds the process's address space.
  const std::byte* mapped() {
    if (mapping.data() || !mapping.fits_under_cap()) return mapping.data();
    const auto file = descriptor();
    const bool local = os::filesystem_of(file->number()) != os::Filesystem::kNetwork;
    return local ? mapping.map(*file) : nullptr;
  }

  const std::string path;
  const uint64_t bytes;
  DescriptorSlot slot;
  FileMapping mapping{bytes};
  std::atomic<int64_t> touched_ns = wall_clock_ns();
};

// The whole blocks, within one segment, that some of a range lies in.
struct DiskCopy::Portion {
  size_t block_count() const { return divide_up(bytes, kBlockBytes); }
  // Copies the part that was asked for.
  void deliver(const std::byte* blocks, uint64_t into_offset, std::span<std::byte> into) const {
    const uint64_t first = std::max(offset, into_offset);
    const uint64_t end = std::min(offset + bytes, into_offset + into.size());
    std::memcpy(&into[first - into_offset], blocks + (first - offset), end - first);
  }

  uint64_t segment;
  uint64_t offset, bytes;                        // in the blob
  uint64_t checksums_at, blocks_at, file_bytes;  // in the file
};

DiskCopy::DiskCopy(const std::string& folder, const std::string& name, const std::string& identity,
                   uint64_t size, int64_t opened_at_ns)
    : label_(name.substr(0, kLabelBytes - 1)),
      size_(size),
      segment_bytes_(
          std::clamp(std::bit_floor(size / kFewestSegments), kSmallestSegment, kLargestSegment)),
      opened_at_ns_(opened_at_ns) {
  const std::string key =
      name + '\n' + identity + '\n' + std::to_string(size) + '\n' + kFormatVersion;
  path_prefix_ = folder + '/' + std::to_string(fnv1a(key)) + '-';
  seed_ = codec::crc32c(std::as_bytes(std::span(key)));
}

template <class Visit>
bool DiskCopy::for_each_portion(uint64_t offset, uint64_t bytes, uint64_t longest,
                                Visit visit) const {
  if (offset + bytes > size_) return false;
  const uint64_t end = std::min(size_, divide_up(offset + bytes, kBlockBytes) * kBlockBytes);
  for (uint64_t at = offset / kBlockBytes * kBlockBytes; at < end;) {
    const uint64_t number = at / segment_bytes_, start = number * segment_bytes_;
    const uint64_t length = std::min(segment_bytes_, size_ - start);
    const uint64_t table_end = kLabelBytes + divide_up(length, kBlockBytes) * sizeof(uint32_t);
    const uint64_t head = divide_up(table_end, kPageBytes) * kPageBytes;
    const Portion portion{
        .segment = number,
        .offset = at,
        .bytes = std::min({end, start + length, at + longest}) - at,
        .checksums_at = kLabelBytes + (at - start) / kBlockBytes * sizeof(uint32_t),
        .blocks_at = head + (at - start),
        .file_bytes = head + divide_up(length, kPageBytes) * kPageBytes};
    if (!visit(portion)) return false;
    at += portion.bytes;
  }
  return true;
}

bool DiskCopy::holds(uint64_t offset, uint64_t bytes) const {
  return for_each_portion(offset, bytes, segment_bytes_, [&](const Portion& portion) {
    const auto segment = find(portion.segment);
    std::vector<uint32_t> checksums(portion.block_count());
    return segment && read_all(*segment->descriptor(), portion.checksums_at, checksums) &&
           std::ranges::count(checksums, 0u) == 0;
  });
}

bool DiskCopy::read(uint64_t offset, std::span<std::byte> into) const {
  return for_each_portion(offset, into.size(), segment_bytes_, [&](const Portion& portion) {
    const auto segment = find(portion.segment);
    if (!segment) return false;
    const auto file = segment->descriptor();
    std::vector<uint32_t> checksums(portion.block_count());
    if (!read_all(*file, portion.checksums_at, checksums) || std::ranges::count(checksums, 0u)) {
      return false;
    }
    std::vector<std::byte> blocks(portion.bytes);
    if (!read_all(*file, portion.blocks_at, blocks)) return false;
    portion.deliver(blocks.data(), offset, into);
    return are_sound(portion, checksums.data(), blocks.data());
  });
}

DiskCopy::Prefetched DiskCopy::prefetch(uint64_t offset, uint64_t bytes) const {
  Prefetched start;
  for_each_portion(offset, bytes, kMappedPortionBytes, [&](const Portion& first) {
    if ((start.segment = find_mapped(first))) {
      const std::byte* file = start.segment->mapping.data();
      start.blocks = {file + first.blocks_at, first.bytes};
      __builtin_prefetch(file + first.checksums_at);
      for (uint64_t at = 0; at < first.bytes; at += kBlockBytes) {
        __builtin_prefetch(&start.blocks[at]);
      }
    }
    return false;
  });
  return start;
}

bool DiskCopy::copy_from_mapping(uint64_t offset, std::span<std::byte> into,
                                 const Prefetched& start) const {
  return for_each_portion(offset, into.size(), kMappedPortionBytes, [&](const Portion& portion) {
    const bool is_in_first = portion.segment == offset / segment_bytes_;
    const auto later = is_in_first ? nullptr : find_mapped(portion);
    const Segment* segment = is_in_first ? start.segment.get() : later.get();
    if (!segment) return false;
    const std::byte* file = segment->mapping.data();
    uint32_t stored[kMappedPortionBytes / kBlockBytes];
    alignas(64) std::byte blocks[kMappedPortionBytes];
    const std::span checksums(stored, portion.block_count());
    bool present = false;
    const auto copy = [&] {
      std::memcpy(stored, file + portion.checksums_at, checksums.size_bytes());
      // Touching absent blocks would fill the page cache with zeros.
      present = std::ranges::count(checksums, 0u) == 0;
      if (present) std::memcpy(blocks, file + portion.blocks_at, portion.bytes);
    };
    if (!guarded(copy) || !present) return false;
    portion.deliver(blocks, offset, into);
    return are_sound(portion, stored, blocks);
  });
}

bool DiskCopy::reserve(uint64_t offset, uint64_t bytes, uint64_t budget) const {
  return for_each_portion(offset, bytes, segment_bytes_, [&](const Portion& portion) {
    return find_or_make(portion, budget) != nullptr;
  });
}

void DiskCopy::store(uint64_t offset, std::span<const std::byte> bytes, uint64_t budget) const {
  for_each_portion(offset, bytes.size(), segment_bytes_, [&](const Portion& portion) {
    const auto segment = find_or_make(portion, budget);
    if (!segment) return true;
    const auto blocks = bytes.subspan(portion.offset - offset, portion.bytes);
    std::vector<uint32_t> checksums(portion.block_count());
    compute_checksums(portion.offset, blocks, checksums);
    const auto file = segment->descriptor();
    return disk_has_room(file->number(), blocks.size()) &&
           write_all(*file, portion.blocks_at, blocks) &&
           write_all(*file, portion.checksums_at, std::as_bytes(std::span(checksums)));
  });
}

std::string DiskCopy::path_of(uint64_t number) const {
  return path_prefix_ + std::to_string(number) + kSegmentSuffix;
}

std::shared_ptr<DiskCopy::Segment> DiskCopy::find(uint64_t number) const {
  std::shared_ptr<Segment> segment;
  {
    std::lock_guard lock(process_mutex());
    if (const auto known = segments_.find(number); known != segments_.end())
      segment = known->second;
  }
  const int64_t now = wall_clock_ns();
  if (segment && now - segment->touched_ns < kTouchIntervalNs) return segment;

  const std::string path = path_of(number);
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) {
    if (segment) forget(number);
    return nullptr;
  }
  if (segment) {
    segment->touched_ns = now;
    return segment;
  }
  const auto status = os::status_of(path.c_str());
  if (!status) return nullptr;
  segment = std::make_shared<Segment>(path, status->size);
  std::lock_guard lock(process_mutex());
  return segments_.try_emplace(number, segment).first->second;
}

std::shared_ptr<DiskCopy::Segment> DiskCopy::find_mapped(const Portion& portion) const {
  auto segment = find(portion.segment);
  if (!segment || segment->bytes != portion.file_bytes || !segment->mapped()) return nullptr;
  return segment;
}

std::shared_ptr<DiskCopy::Segment> DiskCopy::find_or_make(const Portion& portion,
                                                          uint64_t budget) const {
  if (auto segment = find(portion.segment)) {
    // Any other length is that of a file that was evicted, or damaged.
    const auto status = os::status_of(segment->descriptor()->number());
    if (status && status->size == portion.file_bytes && segment->bytes == status->size) {
      return segment;
    }
    forget(portion.segment);
  }
  const NewSegment wanted{path_of(portion.segment), portion.file_bytes, label_, opened_at_ns_};
  return make_segment(wanted, budget) ? find(portion.segment) : nullptr;
}

void DiskCopy::forget(uint64_t number) const {
  decltype(segments_)::node_type last;  // closed after the lock is released
  std::lock_guard lock(process_mutex());
  last = segments_.extract(number);
}

// None is 0, which stands for a block that is absent.
void DiskCopy::compute_checksums(uint64_t offset, std::span<const std::byte> blocks,
                                 std::span<uint32_t> checksums) const {
  std::iota(checksums.begin(), checksums.end(),
            seed_ + static_cast<uint32_t>(offset / kBlockBytes));
  codec::crc32c_of_blocks(blocks, kBlockBytes, checksums.data());
  std::ranges::replace(checksums, 0u, 1u);
}

bool DiskCopy::are_sound(const Portion& portion, const uint32_t* stored,
                         const std::byte* blocks) const {
  constexpr uint64_t kBlocksAtOnce = 96;
  uint32_t computed[kBlocksAtOnce];
  for (uint64_t at = 0; at < portion.bytes; at += kBlocksAtOnce * kBlockBytes) {
    const uint64_t bytes = std::min(kBlocksAtOnce * kBlockBytes, portion.bytes - at);
    const std::span checksums(computed, divide_up(bytes, kBlockBytes));
    compute_checksums(portion.offset + at, {blocks + at, bytes}, checksums);
    if (!std::equal(checksums.begin(), checksums.end(), stored + at / kBlockBytes)) return false;
  }
  return true;
}

}  // namespace fastread
