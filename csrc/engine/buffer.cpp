#include "engine/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <list>
#include <new>

#include "os/os.h"
#include "store/process.h"

namespace fastread {
namespace {

using Memory = std::span<std::byte>;

constexpr size_t kHugePageBytes = 2 << 20;
constexpr size_t kGranuleBytes = 64 << 10;  // a whole number of pages on every platform
// The spares may add up to this or, if that is more, to a few of the last buffer that was let go:
// those that a loader has in use. Together with those in use, they are never much more than the
// most that was in use before, since a buffer that finds no spare drops all but this much.
constexpr size_t kSpareBytes = 32 << 20;
constexpr size_t kLargeSpares = 4;
// They may take up at most this fraction of the memory.
constexpr uint64_t kMemoryPerSpareByte = 16;

// Newest first, and guarded by process_mutex(). Never destroyed, as arrays may outlive statics.
auto& spares = *new std::list<Memory>;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

Memory map(size_t bytes) {
  const size_t padded = bytes + kHugePageBytes;
  void* address = mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  const auto number = reinterpret_cast<uintptr_t>(address);
  const size_t before = round_up(number, kHugePageBytes) - number;
  std::byte* aligned = static_cast<std::byte*>(address) + before;
  if (before > 0) munmap(address, before);
  munmap(aligned + bytes, padded - before - bytes);
  os::prefer_huge_pages(aligned, bytes);
  return {aligned, bytes};
}

void keep_at_most(size_t bytes) {
  std::list<Memory> dropped;
  {
    std::lock_guard lock(process_mutex());
    size_t total = 0;
    const auto first_dropped =
        std::ranges::find_if(spares, [&](Memory spare) { return (total += spare.size()) > bytes; });
    dropped.splice(dropped.end(), spares, first_dropped, spares.end());
  }
  for (const Memory memory : dropped) munmap(memory.data(), memory.size());
}

}  // namespace

Buffer::Buffer(size_t bytes) {
  bytes = round_up(bytes, kGranuleBytes);
  {
    std::lock_guard lock(process_mutex());
    const auto fitting = std::ranges::find_if(spares, [&](Memory spare) {
      return bytes <= spare.size() && spare.size() <= bytes / 4 * 5;
    });
    if (fitting != spares.end()) {
      memory_ = *fitting;
      spares.erase(fitting);
      return;
    }
  }
  keep_at_most(kSpareBytes);
  memory_ = map(bytes);
}

Buffer::~Buffer() {
  const uint64_t allowed = memory_limit() / kMemoryPerSpareByte;
  if (memory_.size() > allowed) {
    munmap(memory_.data(), memory_.size());
    return;
  }
  {
    std::lock_guard lock(process_mutex());
    spares.push_front(memory_);
  }
  keep_at_most(std::max(kSpareBytes, std::min<size_t>(kLargeSpares * memory_.size(), allowed)));
}

void Buffer::release_spares() { keep_at_most(0); }

}  // namespace fastread
