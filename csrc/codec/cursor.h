// Reads the fields of a header in turn, and throws DecodeError rather than run past its end.
//
// Ownership: a Cursor borrows its bytes. Threads: one for each Cursor.
#pragma once

#include <bit>
#include <concepts>
#include <cstring>
#include <string>
#include <utility>

#include "codec/decoders.h"

namespace fastread::codec {

static_assert(std::endian::native == std::endian::little, "the decoders load words as they lie");

struct CutShort : DecodeError {
  using DecodeError::DecodeError;
};

class Cursor {
 public:
  // `format` names the stream in messages.
  Cursor(Input bytes, const char* format) : rest_(bytes), format_(format) {}

  Input rest() const { return rest_; }

  Input take(uint64_t size) {
    if (size > rest_.size()) fail_cut_short();
    const Input taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  Cursor& skip(uint64_t size) {
    take(size);
    return *this;
  }

  template <std::unsigned_integral T>
  T big_endian() {
    uint64_t value = 0;
    for (const std::byte byte : take(sizeof(T))) value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<T>(value);
  }

  template <std::unsigned_integral T>
  T little_endian() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  // Seven bits a byte, the lowest first.
  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = little_endian<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw DecodeError(std::string("the ") + format_ + " is damaged");
  }

 private:
  [[noreturn]] void fail_cut_short() const {
    throw CutShort(std::string("the ") + format_ + " is cut short");
  }

  Input rest_;
  const char* format_;
};

}  // namespace fastread::codec
