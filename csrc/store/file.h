// One version of a file: the one whose layout was read.
//
// Ownership: a File owns its mapping, and descriptors that it reopens if they were evicted.
// Threads: any. All methods that fail throw ReadError.
#pragma once

#include "plan/run.h"
#include "store/blob.h"
#include "store/descriptors.h"
#include "store/file_mapping.h"
#include "store/file_version.h"

namespace fastread {

inline constexpr uint64_t kSmallestPageBytes = 4096;

inline constexpr Profile kLocalProfile{
    .gap_bytes = kLocalGapBytes, .read_bytes = kMaxBufferedBytes, .depth = 256, .may_block = false};
// The gap is what a network moves in a fraction of one round trip.
inline constexpr Profile kNetworkProfile{
    .gap_bytes = 32 << 10, .read_bytes = kMaxBufferedBytes, .depth = 256, .may_block = true};

using os::Residency;

class File final : public Blob {
 public:
  explicit File(FileVersion version);
  // Whichever version is there now, which must be a regular file.
  explicit File(const std::string& path);
  // The same, for one that will be read in part, again and again.
  static std::shared_ptr<const File> for_ranges(const std::string& path);

  const std::string& name() const override { return version_.path; }
  const Profile& profile() const override {
    return filesystem_ == os::Filesystem::kNetwork ? kNetworkProfile : kLocalProfile;
  }
  uint64_t size() const override { return version_.size; }
  void read(uint64_t offset, std::span<std::byte> into) const override;
  // Relies on a write changing the file's time before it changes any byte.
  void verify(uint64_t end) const override;
  const File* as_file() const override { return this; }
  // Whether opening its path would still give this version.
  bool is_at_its_path() const;

  // With `direct`, for reads past the page cache, whose offsets and lengths are multiples of
  // direct_block(). That is a guess until the kernel has accepted it, and 0 once it has refused
  // every guess.
  std::shared_ptr<const Descriptor> descriptor(bool direct = false) const;
  std::shared_ptr<const Descriptor> descriptor_if_open(bool direct) const {
    return (direct ? direct_slot_ : slot_).get();
  }
  uint32_t direct_block() const { return direct_block_; }
  void note_direct_refusal(uint32_t block) const;

  // Whether the byte is in the page cache. A miss reads its page, and may wait for that.
  Residency residency(uint64_t offset) const;

  // The whole file, mapped on first use. Touch it only inside guarded(). Null if the mappings are
  // past their cap; with `required`, the cap is ignored and a failure throws.
  const std::byte* mapping(bool required) const {
    const std::byte* mapped = mapping_.data();
    return mapped ? mapped : map(required);
  }

  // Enters resident bytes in the page tables, if the file can be mapped, to spare later faults.
  void prefault(uint64_t offset, uint64_t bytes) const noexcept;

 private:
  File(const std::string& path, std::shared_ptr<const Descriptor> opened);
  const std::byte* map(bool required) const;

  const FileVersion version_;
  // Then it has no samples, by which to tell a file that was cut short from one that was rewritten.
  const bool known_by_path_ = false;
  mutable FileMapping mapping_{version_.size};
  mutable DescriptorSlot slot_, direct_slot_;
  mutable std::atomic<uint32_t> direct_block_ = 512;
  // For a file that is known by its path alone, asking would cost a network a round trip.
  os::Filesystem filesystem_ = os::Filesystem::kNetwork;
};

}  // namespace fastread
