// Notes which features a file's records hold, so that columns can be inferred from all of them.
//
// Ownership: it keeps no pointer to a record. Threads: one at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "decode/record/bytes.h"
#include "decode/record/example.h"

namespace fastread::record {

// Of a feature list, the counts are those of its steps.
struct SeenFeature {
  std::string name;
  bool is_list = false;
  Kind kind = Kind::kNone;        // Of its first values or, while there are none, its last list.
  uint64_t first_record = 0;      // The first that has values.
  Kind other_kind = Kind::kNone;  // Of the first values that are not of `kind`.
  uint64_t other_record = 0;      // The one that has those.
  uint64_t records = 0;           // How many have values.
  uint64_t min_count = 0;         // Among those.
  uint64_t max_count = 0;
};

class Survey {
 public:
  // Bounds the memory spent on a file whose records each bring names of their own.
  static constexpr size_t kMaxFeatures = 1 << 16;

  void add(Bytes record);

  const std::vector<SeenFeature>& features() const { return features_; }
  // Whether no record has a field beside those of an Example.
  bool only_examples() const { return only_examples_; }
  // Why the survey ended early, if it did. `where` is the number of the record. Past kMaxFeatures
  // it keeps no features; otherwise they are those seen so far.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  void add_example(Bytes example);
  void add_entries(Bytes map, bool is_list);
  void note(const Feature& feature, SeenFeature& seen) const;

  uint64_t record_ = 0;
  NameMap positions_[2];  // By is_list, since a feature and a list may share a name.
  bool only_examples_ = true;
  std::vector<SeenFeature> features_;
  std::optional<Failure> failure_;

  // Scratch for one record: by position, its last entry of each name; the positions that it has.
  std::vector<std::optional<Bytes>> entries_;
  std::vector<size_t> present_;
};

}  // namespace fastread::record
