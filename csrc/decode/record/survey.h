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

struct SeenFeature {
  std::string name;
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
  // Why the survey gave up, if it did. `where` is the number of the record.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  void add_example(Bytes example);
  void note(const Feature& feature, SeenFeature& seen) const;

  uint64_t record_ = 0;
  NameMap positions_;
  std::vector<SeenFeature> features_;
  std::optional<Failure> failure_;

  // Scratch for one record: by position, its last entry of each name; the positions that it has.
  std::vector<std::optional<Bytes>> entries_;
  std::vector<size_t> present_;
};

}  // namespace fastread::record
