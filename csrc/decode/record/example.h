// Finds the features of a serialized tf.train.Example or SequenceExample:
//
//   Example         { Features features = 1; }
//   SequenceExample { Features context = 1; FeatureLists feature_lists = 2; }
//   Features        { map<string, Feature> feature = 1; }    an entry is { key = 1; value = 2; }
//   FeatureLists    { map<string, FeatureList> feature_list = 1; }
//   FeatureList     { repeated Feature feature = 1; }        each is one step
//   Feature         { oneof { BytesList = 1; FloatList = 2; Int64List = 3; } }
//   ...List         { repeated value = 1; }                  numbers may be packed or not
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

// The numbers of a record's two fields.
constexpr uint32_t kContext = 1;
constexpr uint32_t kFeatureLists = 2;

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

// Calls `visit(name, entry)` for each entry of a Features or FeatureLists message, in stored order,
// repeats included.
template <typename Visit>
void for_each_entry(Bytes map, Visit visit) {
  for_each_delimited(map, 1, [&](Bytes entry) {
    Bytes key;
    for_each_delimited(entry, 1, [&](Bytes value) { key = value; });
    visit(std::string_view(reinterpret_cast<const char*>(key.data()), key.size()), entry);
  });
}

// The values of one feature or step, counted but not yet decoded.
class Feature {
 public:
  // An empty entry is an absent feature.
  static Feature of_entry(Bytes entry) { return {entry, true}; }
  static Feature of_step(Bytes message) { return {message, false}; }

  Kind kind() const { return kind_; }
  size_t count() const { return count_; }
  // Of the values once decoded: float32s, int64s, or the strings end to end.
  size_t decoded_bytes() const { return decoded_bytes_; }

  // Writes decoded_bytes() to `values` and, for strings, their count() sizes to `string_sizes`.
  void decode(std::byte* values, int64_t* string_sizes) const;

 private:
  Feature(Bytes stored, bool is_entry);
  template <typename Visit>
  void for_each_list(Visit visit) const;
  void add_list(Bytes list);

  Bytes stored_;
  const std::byte* first_list_ = nullptr;  // Lists before this one were replaced.
  bool is_entry_;
  Kind kind_ = Kind::kNone;
  size_t count_ = 0;
  size_t decoded_bytes_ = 0;
};

// Calls `visit(feature)` for each step in an entry of FeatureLists.
template <typename Visit>
void for_each_step(Bytes entry, Visit visit) {
  for_each_delimited(entry, 2, [&](Bytes steps) {
    for_each_delimited(steps, 1, [&](Bytes step) { visit(Feature::of_step(step)); });
  });
}

}  // namespace fastread::record
