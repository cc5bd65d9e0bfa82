#include "decode/record/example.h"

#include <algorithm>

namespace fastread::record {
namespace {

// Calls `visit(bytes)` for each string, unpacked number or group of packed numbers.
template <typename Visit>
void for_each_value(Bytes list, Kind kind, Visit visit) {
  const WireType unpacked = kind == Kind::kFloat   ? WireType::kFixed32
                            : kind == Kind::kInt64 ? WireType::kVarint
                                                   : WireType::kDelimited;
  for (WireReader reader(list); !reader.done();) {
    const Field field = reader.field();
    if (field.number == 1 && (field.type == WireType::kDelimited || field.type == unpacked)) {
      visit(field.value);
    }
  }
}

size_t count_floats(Bytes encoded) {
  if (encoded.size() % sizeof(float) != 0) throw Malformed("a list of floats is cut short");
  return encoded.size() / sizeof(float);
}

size_t count_varints(Bytes encoded) {
  const auto ends_varint = [](std::byte byte) { return byte < std::byte{0x80}; };
  if (!encoded.empty() && !ends_varint(encoded.back())) throw Malformed(kCutNumber);
  return std::count_if(encoded.begin(), encoded.end(), ends_varint);
}

// Stores after every byte and moves on only where a number ends, so that no branch depends on a
// number's length. That takes a fifth off the time to write a batch with token ids. The last
// byte must end a number.
std::byte* decode_varints(Bytes encoded, std::byte* out) {
  uint64_t value = 0;
  uint64_t shift = 0;
  for (const std::byte stored : encoded) {
    if (shift >= 64) throw Malformed(kOverlongNumber);
    const auto byte = static_cast<uint64_t>(stored);
    const uint64_t goes_on = -(byte >> 7);  // All ones or all zeros.
    value |= (byte & 0x7f) << shift;
    std::memcpy(out, &value, sizeof value);
    out += sizeof value & ~goes_on;
    value &= goes_on;
    shift = (shift + 7) & goes_on;
  }
  return out;
}

}  // namespace

// Calls `visit(kind, list)` for each list of values.
template <typename Visit>
void Feature::for_each_list(Visit visit) const {
  const auto visit_message = [&](Bytes message) {
    for (WireReader reader(message); !reader.done();) {
      const Field field = reader.field();
      if (field.type == WireType::kDelimited && field.number <= uint32_t(Kind::kInt64)) {
        visit(static_cast<Kind>(field.number), field.value);
      }
    }
  };
  if (is_entry_) {
    for_each_delimited(stored_, 2, visit_message);
  } else {
    visit_message(stored_);
  }
}

Feature::Feature(Bytes stored, bool is_entry) : stored_(stored), is_entry_(is_entry) {
  for_each_list([&](Kind kind, Bytes list) {
    if (kind != kind_) {
      kind_ = kind;
      first_list_ = list.data();
      count_ = decoded_bytes_ = 0;
    }
    add_list(list);
  });
}

void Feature::add_list(Bytes list) {
  for_each_value(list, kind_, [&](Bytes encoded) {
    if (kind_ == Kind::kInt64) {
      count_ += count_varints(encoded);
      decoded_bytes_ = count_ * sizeof(int64_t);
    } else {
      count_ += kind_ == Kind::kFloat ? count_floats(encoded) : 1;
      decoded_bytes_ += encoded.size();
    }
  });
}

void Feature::decode(std::byte* values, int64_t* string_sizes) const {
  for_each_list([&](Kind, Bytes list) {
    if (list.data() < first_list_) return;
    for_each_value(list, kind_, [&](Bytes encoded) {
      values = kind_ == Kind::kInt64 ? decode_varints(encoded, values)
                                     : std::copy(encoded.begin(), encoded.end(), values);
      if (kind_ == Kind::kBytes) *string_sizes++ = std::ssize(encoded);
    });
  });
}

}  // namespace fastread::record
