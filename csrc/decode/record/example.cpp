#include "decode/record/example.h"

#include <algorithm>

namespace fastread::record {
namespace {

// Calls `visit(kind, list)` for each list in an entry.
template <typename Visit>
void for_each_list(Bytes entry, Visit visit) {
  for_each_delimited(entry, 2, [&](Bytes feature) {
    for (WireReader reader(feature); !reader.done();) {
      const Field field = reader.field();
      if (field.type == WireType::kDelimited && field.number <= uint32_t(Kind::kInt64)) {
        visit(static_cast<Kind>(field.number), field.value);
      }
    }
  });
}

// Calls `visit(run)` for each string or run of numbers; an unpacked number is a run of one.
template <typename Visit>
void for_each_run(Bytes list, Kind kind, Visit visit) {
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

size_t count_floats(Bytes run) {
  if (run.size() % sizeof(float) != 0) throw Malformed("a list of floats is cut short");
  return run.size() / sizeof(float);
}

size_t count_varints(Bytes run) {
  const auto ends_varint = [](std::byte byte) { return byte < std::byte{0x80}; };
  if (!run.empty() && !ends_varint(run.back())) throw Malformed(kCutNumber);
  return std::count_if(run.begin(), run.end(), ends_varint);
}

// Stores after every byte and moves on only where a number ends, so that no branch depends on a
// number's length. That takes a fifth off the time to write a batch with token ids. The run's last
// byte must end a number.
std::byte* decode_varints(Bytes run, std::byte* out) {
  uint64_t value = 0;
  uint64_t shift = 0;
  for (const std::byte stored : run) {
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

Feature::Feature(Bytes entry) : entry_(entry) {
  for_each_list(entry, [&](Kind kind, Bytes list) {
    if (kind != kind_) {
      kind_ = kind;
      first_list_ = list.data();
      count_ = decoded_bytes_ = 0;
    }
    add_list(list);
  });
}

void Feature::add_list(Bytes list) {
  for_each_run(list, kind_, [&](Bytes run) {
    if (kind_ == Kind::kInt64) {
      count_ += count_varints(run);
      decoded_bytes_ = count_ * sizeof(int64_t);
    } else {
      count_ += kind_ == Kind::kFloat ? count_floats(run) : 1;
      decoded_bytes_ += run.size();
    }
  });
}

void Feature::decode(std::byte* values, int64_t* string_sizes) const {
  for_each_list(entry_, [&](Kind, Bytes list) {
    if (list.data() < first_list_) return;
    for_each_run(list, kind_, [&](Bytes run) {
      values = kind_ == Kind::kInt64 ? decode_varints(run, values)
                                     : std::copy(run.begin(), run.end(), values);
      if (kind_ == Kind::kBytes) *string_sizes++ = std::ssize(run);
    });
  });
}

}  // namespace fastread::record
