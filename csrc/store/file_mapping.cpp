#include "store/file_mapping.h"

#include "store/process.h"

namespace fastread {
namespace {

// Page tables take 2 MB for each GB touched and are not reclaimed, so no more is mapped than could
// be resident. The count leaves most of vm.max_map_count to the rest of the program.
constexpr size_t kMaxMappings = 16384;
constinit std::atomic<uint64_t> mapped_bytes = 0;
constinit std::atomic<size_t> mapped_files = 0;

}  // namespace

FileMapping::~FileMapping() {
  if (!data_) return;
  munmap(data_, bytes_);
  mapped_bytes -= bytes_;
  --mapped_files;
}

bool FileMapping::fits_under_cap() const {
  return mapped_bytes + bytes_ <= memory_limit() && mapped_files < kMaxMappings;
}

const std::byte* FileMapping::map(const Descriptor& descriptor) {
  void* address = mmap(nullptr, bytes_, PROT_READ, MAP_SHARED, descriptor.number(), 0);
  if (address == MAP_FAILED) return nullptr;
  posix_madvise(address, bytes_, POSIX_MADV_RANDOM);
  std::byte* none = nullptr;
  if (data_.compare_exchange_strong(none, static_cast<std::byte*>(address))) {
    mapped_bytes += bytes_;
    ++mapped_files;
  } else {
    munmap(address, bytes_);
  }
  return data_;
}

}  // namespace fastread
