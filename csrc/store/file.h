// One version of a file: the one whose layout was read.
//
// Ownership: a File owns its mapping, and descriptors that it reopens if they were evicted.
// Threads: any. All methods that fail throw ReadError.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "store/blob.h"
#include "store/descriptors.h"

namespace fastread {

inline constexpr uint64_t kSmallestPageBytes = 4096;

// A hole under a page saves the device nothing, and a merged read of this size stays in the L2
// cache.
inline constexpr Profile kLocalProfile{
    .gap_bytes = 4 << 10, .read_bytes = 256 << 10, .depth = 256, .may_block = false};
// The gap is what a network moves in a fraction of one round trip.
inline constexpr Profile kNetworkProfile{
    .gap_bytes = 32 << 10, .read_bytes = 256 << 10, .depth = 256, .may_block = true};

struct FileVersion {
  std::string path;
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  int64_t mtime_ns;
  std::vector<std::pair<uint64_t, std::string>> samples;  // of its bytes, by offset
};

// Some filesystems, such as Docker's overlay, can't say.
enum class Residency { kAbsent, kUnknown, kResident };

class File final : public Blob {
 public:
  explicit File(FileVersion version);
  // Whichever version is there now, which must be a regular file.
  explicit File(std::string path);
  ~File() override;

  const std::string& name() const override { return version_.path; }
  const Profile& profile() const override { return remote_ ? kNetworkProfile : kLocalProfile; }
  void open() const override {}
  uint64_t size() const override { return version_.size; }
  void read(uint64_t offset, std::span<std::byte> into) const override;
  // Relies on a write changing the file's time before it changes any byte.
  void verify(uint64_t end) const override;
  const File* as_file() const override { return this; }

  std::shared_ptr<const Descriptor> descriptor() const;

  // For reads past the page cache, whose offsets and lengths are multiples of direct_block(). That
  // is a guess until the kernel has accepted it, and 0 once it has refused every guess.
  std::shared_ptr<const Descriptor> direct_descriptor() const;
  uint32_t direct_block() const { return direct_block_; }
  void note_direct_refusal(uint32_t block) const;

  // Whether the byte is in the page cache. A miss starts the read of its page.
  Residency residency(uint64_t offset) const;

  // The whole file, mapped on first use. Touch it only inside guarded(). Null if the mappings are
  // past their cap; with `required`, the cap is ignored and a failure throws.
  const std::byte* mapping(bool required) const {
    const std::byte* mapped = mapping_.load(std::memory_order_acquire);
    return mapped ? mapped : map(required);
  }

  // Enters resident bytes in the page tables, if the file can be mapped, to spare later faults.
  void prefault(uint64_t offset, uint64_t bytes) const noexcept;

 private:
  std::shared_ptr<const Descriptor> descriptor_in(DescriptorSlot& slot, int flags) const;
  const std::byte* map(bool required) const;
  bool is_unchanged(const struct stat& status) const;
  void check_identity(const struct stat& status) const;

  mutable std::atomic<const std::byte*> mapping_ = nullptr;
  mutable DescriptorSlot slot_, direct_slot_;
  mutable std::atomic<uint32_t> direct_block_ = 512;
  bool remote_ = false;
  bool in_memory_ = false;
  FileVersion version_;
};

// Reads until `into` is full or the file ends, and returns how much that was.
size_t read_fully(const Descriptor& descriptor, const std::string& path, uint64_t offset,
                  std::span<std::byte> into);

}  // namespace fastread
