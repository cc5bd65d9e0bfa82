// Thrift's compact protocol, in which Parquet writes its metadata. Damage is a DecodeError.
//
// Ownership: a Thrift borrows its bytes. Threads: one for each Thrift.
#pragma once

#include "codec/cursor.h"

namespace fastread::page {

using codec::Input;

class Thrift {
 public:
  // `what` names the bytes in messages.
  Thrift(Input bytes, const char* what) : cursor_(bytes, what), what_(what) {}

  Input rest() const { return cursor_.rest(); }

  // These four read the current value.

  // Calls `field(id)` for each field of a struct. One that it does not read is skipped.
  void fields(auto field) {
    enter(take_type() == kStruct);
    int64_t id = 0;
    while (const uint8_t head = byte()) {
      id = static_cast<int16_t>(head >> 4 ? id + (head >> 4) : zigzag());
      type_ = head & 15;
      field(id);
      skip();
    }
    --depth_;
  }

  // Calls `item(place)` for each item of a list. One that it does not read is skipped.
  void items(auto item) {
    const unsigned type = take_type();
    enter(type == kList || type == kSet);
    const uint8_t head = byte();
    const uint64_t count = head >> 4 == 15 ? cursor_.varint() : head >> 4;
    for (uint64_t place = 0; place < count; ++place) {
      type_ = item_type(head & 15);
      item(place);
      skip();
    }
    --depth_;
  }

  int64_t integer() {
    const unsigned type = take_type();
    require(type >= kInt16 && type <= kInt64);
    return zigzag();
  }

  bool boolean() {
    const unsigned type = take_type();
    require(type == kTrue || type == kFalse);
    return type == kTrue;
  }

  // An integer that can't be negative, nor take more than 31 bits.
  uint32_t size() {
    const int64_t value = integer();
    require(value >= 0 && value <= INT32_MAX);
    return value;
  }

  void require(bool condition) const {
    if (!condition) throw DecodeError(std::string("the ") + what_ + " is damaged");
  }

 private:
  // clang-format off
  enum : unsigned {
    kTrue = 1, kFalse, kInt8, kInt16, kInt32, kInt64, kDouble, kBinary, kList, kSet, kMap, kStruct,
    kUuid, kAlreadyRead = 16
  };
  // clang-format on
  static constexpr int kMaxDepth = 32;

  // Outside a struct's field, a boolean takes a byte.
  static unsigned item_type(unsigned type) {
    return type == kTrue || type == kFalse ? kInt8 : type;
  }

  unsigned take_type() { return std::exchange(type_, kAlreadyRead); }
  uint8_t byte() { return cursor_.little_endian<uint8_t>(); }
  int64_t zigzag() {
    const uint64_t value = cursor_.varint();
    return static_cast<int64_t>(value >> 1 ^ -(value & 1));
  }
  void enter(bool is_expected) { require(is_expected && ++depth_ <= kMaxDepth); }

  void skip() {
    if (type_ == kStruct) return fields([](int64_t) {});
    if (type_ == kList || type_ == kSet) return items([](uint64_t) {});
    const unsigned type = take_type();
    if (type == kMap) return skip_map();
    if (type >= kInt16 && type <= kInt64) return static_cast<void>(cursor_.varint());
    if (type == kBinary) return static_cast<void>(cursor_.skip(cursor_.varint()));
    require(type >= kTrue && (type <= kUuid || type == kAlreadyRead));
    cursor_.skip(type == kInt8 ? 1 : type == kDouble ? 8 : type == kUuid ? 16 : 0);
  }

  void skip_map() {
    enter(true);
    const uint64_t count = cursor_.varint();
    const unsigned types = count ? byte() : 0;
    for (uint64_t pair = 0; pair < count; ++pair) {
      for (const unsigned type : {types >> 4, types & 15}) {
        type_ = item_type(type);
        skip();
      }
    }
    --depth_;
  }

  codec::Cursor cursor_;
  const char* const what_;
  unsigned type_ = kStruct;
  int depth_ = 0;
};

}  // namespace fastread::page
