#include "decode/record/survey.h"

#include <algorithm>

namespace fastread::record {

void Survey::add(Bytes record) {
  if (failure_) return;
  try {
    add_example(record);
  } catch (const Malformed& error) {
    failure_ = Failure{record_, kNotAnExample + std::string(error.what())};
  }
  if (features_.size() > kMaxFeatures) {
    failure_ = Failure{record_, "the file has more than " + std::to_string(kMaxFeatures) +
                                    " feature names; state the columns in a dict"};
  }
  if (failure_) features_.clear();
  ++record_;
}

void Survey::add_example(Bytes example) {
  present_.clear();
  for_each_entry(example, [&](std::string_view name, Bytes entry) {
    auto found = positions_.find(name);
    if (found == positions_.end()) {
      found = positions_.emplace(name, features_.size()).first;
      features_.push_back({.name = found->first});
      entries_.emplace_back();
    }
    if (!entries_[found->second]) present_.push_back(found->second);
    entries_[found->second] = entry;
  });
  for (const size_t position : present_) {
    note(Feature(*entries_[position]), features_[position]);
    entries_[position].reset();
  }
}

void Survey::note(const Feature& feature, SeenFeature& seen) const {
  const uint64_t count = feature.count();
  if (count == 0) {
    if (seen.records == 0 && feature.kind() != Kind::kNone) seen.kind = feature.kind();
    return;
  }
  if (seen.records++ == 0) {
    seen.kind = feature.kind();
    seen.first_record = record_;
    seen.min_count = count;
  } else if (feature.kind() != seen.kind && seen.other_kind == Kind::kNone) {
    seen.other_kind = feature.kind();
    seen.other_record = record_;
  }
  seen.min_count = std::min(seen.min_count, count);
  seen.max_count = std::max(seen.max_count, count);
}

}  // namespace fastread::record
