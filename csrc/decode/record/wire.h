// Reads the protocol buffer wire format, never past the end of the message.
//
// Ownership: a reader and the fields that it yields point into the caller's bytes.
// Threads: one thread to a reader.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "decode/record/bytes.h"

namespace fastread::record {

// The bytes are no protocol buffer. The message gives the cause alone.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr char kCutNumber[] = "a number is cut short";
constexpr char kOverlongNumber[] = "a number is longer than ten bytes";

enum class WireType { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

struct Field {
  uint32_t number;
  WireType type;
  Bytes value;  // As stored, but without the length of a delimited field. Empty for a group.

  // As in protobuf, a known number with another wire type is just an unknown field.
  bool is_delimited(uint32_t wanted) const {
    return number == wanted && type == WireType::kDelimited;
  }
};

class WireReader {
 public:
  explicit WireReader(Bytes message) : at_(message.data()), end_(at_ + message.size()) {}

  bool done() const { return at_ == end_; }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      if (done()) throw Malformed(kCutNumber);
      const auto byte = static_cast<uint64_t>(*at_++);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed(kOverlongNumber);
  }

  Field field() {
    const Field field = token();
    if (field.type == WireType::kGroupEnd) throw Malformed("a group ends that never began");
    if (field.type == WireType::kGroupStart) skip_group();
    return field;
  }

 private:
  // The next field, or the mark at either end of a group.
  Field token() {
    const uint64_t tag = varint();
    if (tag >> 3 == 0 || tag > UINT32_MAX) throw Malformed("a field has an impossible number");
    const auto type = static_cast<WireType>(tag & 7);
    return {static_cast<uint32_t>(tag >> 3), type, value(type)};
  }

  Bytes value(WireType type) {
    if (type == WireType::kDelimited) [[likely]] {
      return take(varint());
    }
    if (type == WireType::kFixed32) return take(4);
    if (type == WireType::kFixed64) return take(8);
    if (type == WireType::kGroupStart || type == WireType::kGroupEnd) return {};
    if (type != WireType::kVarint) throw Malformed("a field has an unknown wire type");
    const std::byte* start = at_;
    varint();
    return {start, at_};
  }

  Bytes take(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - at_)) throw Malformed("a field is cut short");
    at_ += size;
    return {at_ - size, at_};
  }

  [[gnu::cold]] void skip_group() {
    for (size_t depth = 1; depth > 0;) {
      const WireType type = token().type;
      if (type == WireType::kGroupStart) ++depth;
      if (type == WireType::kGroupEnd) --depth;
    }
  }

  const std::byte* at_;
  const std::byte* end_;
};

}  // namespace fastread::record
