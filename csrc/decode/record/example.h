// Finds the features of a serialized tf.train.Example:
//
//   Example  { Features features = 1; }
//   Features { map<string, Feature> feature = 1; }    an entry is { key = 1; value = 2; }
//   Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3; } }
//   ...List  { repeated value = 1; }                  numbers may be packed or not
//
// It follows protobuf where a field comes twice: messages merge, a later entry replaces an earlier
// one of its name, and a list of another kind replaces the lists before it.
//
// Ownership: all that is returned points into the caller's bytes. Threads: no shared state.
// Every function throws Malformed for bytes that are no protocol buffer.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "decode/record/bytes.h"
#include "decode/record/wire.h"

namespace fastread::record {

// The values are the field numbers in Feature.
enum class Kind { kNone, kBytes, kFloat, kInt64 };

constexpr char kNotAnExample[] = "it is not a tf.train.Example: ";

// Feature names to positions; it is searched with a string_view, without a copy.
struct NameHash : std::hash<std::string_view> {
  using is_transparent = void;
};
using NameMap = std::unordered_map<std::string, size_t, NameHash, std::equal_to<>>;

// Calls `visit(value)` for each delimited field of this number.
template <typename Visit>
void for_each_delimited(Bytes message, uint32_t number, Visit visit) {
  for (WireReader reader(message); !reader.done();) {
    if (const Field field = reader.field(); field.is_delimited(number)) visit(field.value);
  }
}

// Calls `visit(name, entry)` for each entry of the map, in stored order, repeats included.
template <typename Visit>
void for_each_entry(Bytes example, Visit visit) {
  for_each_delimited(example, 1, [&](Bytes features) {
    for_each_delimited(features, 1, [&](Bytes entry) {
      Bytes key;
      for_each_delimited(entry, 1, [&](Bytes value) { key = value; });
      visit(std::string_view(reinterpret_cast<const char*>(key.data()), key.size()), entry);
    });
  });
}

// The values of one entry, counted but not yet decoded. An empty entry is an absent feature.
class Feature {
 public:
  explicit Feature(Bytes entry);

  Kind kind() const { return kind_; }
  size_t count() const { return count_; }
  // Of the values once decoded: float32s, int64s, or the strings end to end.
  size_t decoded_bytes() const { return decoded_bytes_; }

  // Writes decoded_bytes() to `values` and, for strings, their count() sizes to `string_sizes`.
  void decode(std::byte* values, int64_t* string_sizes) const;

 private:
  void add_list(Bytes list);

  Bytes entry_;
  const std::byte* first_list_ = nullptr;  // Lists before this one were replaced.
  Kind kind_ = Kind::kNone;
  size_t count_ = 0;
  size_t decoded_bytes_ = 0;
};

}  // namespace fastread::record
