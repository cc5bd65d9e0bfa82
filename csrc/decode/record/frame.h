// The frame around each record of a TFRecord file:
//
//   u64 length | u32 checksum of the length | the record | u32 checksum of the record
//
// Ownership: the caller owns every buffer. Threads: the functions keep no state.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include "decode/record/bytes.h"

namespace fastread::record {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFooterBytes = 4;
constexpr size_t kFramingBytes = kHeaderBytes + kFooterBytes;

constexpr char kBadLengthChecksum[] = "a record's length does not match its checksum";
constexpr char kBadDataChecksum[] = "a record's data does not match its checksum";

// A CRC-32C in the form in which the file stores it.
constexpr uint32_t masked(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8; }

// Whether `bytes` begin with a whole header whose checksum holds.
bool starts_with_header(Bytes bytes);

// Whether the record in a whole frame matches its checksum.
bool is_record_intact(Bytes frame);

inline Bytes record_in(Bytes frame) {
  return frame.subspan(kHeaderBytes, frame.size() - kFramingBytes);
}

// A batch of frames that lie end to end; frame i is bytes[offsets[i]:offsets[i + 1]].
class Frames {
 public:
  // Throws std::invalid_argument unless the offsets cut `bytes` into pieces that can be frames.
  Frames(Bytes bytes, std::span<const int64_t> offsets);

  size_t size() const { return offsets_.size() - 1; }
  Bytes operator[](size_t i) const {
    return bytes_.subspan(offsets_[i], offsets_[i + 1] - offsets_[i]);
  }

 private:
  Bytes bytes_;
  std::span<const int64_t> offsets_;
};

// Checks the length and both checksums of every frame. `where` is the first bad frame's position.
std::optional<Failure> verify(const Frames& frames);

// Copies the bare records end to end to `out`, which may be where the frames themselves begin.
void unframe(const Frames& frames, std::byte* out);

}  // namespace fastread::record
