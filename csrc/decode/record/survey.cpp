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
    features_.clear();
  }
  ++record_;
}

void Survey::add_example(Bytes example) {
  present_.clear();
  for (WireReader reader(example); !reader.done();) {
    const Field field = reader.field();
    if (field.is_delimited(kContext)) {
      add_entries(field.value, false);
    } else {
      only_examples_ = false;
      if (field.is_delimited(kFeatureLists)) add_entries(field.value, true);
    }
  }
  for (const size_t position : present_) {
    SeenFeature& seen = features_[position];
    if (seen.is_list) {
      for_each_step(*entries_[position], [&](const Feature& step) { note(step, seen); });
    } else {
      note(Feature::of_entry(*entries_[position]), seen);
    }
    entries_[position].reset();
  }
}

void Survey::add_entries(Bytes map, bool is_list) {
  NameMap& positions = positions_[is_list];
  for_each_entry(map, [&](std::string_view name, Bytes entry) {
    auto found = positions.find(name);
    if (found == positions.end()) {
      found = positions.emplace(name, features_.size()).first;
      features_.push_back({.name = found->first, .is_list = is_list});
      entries_.emplace_back();
    }
    if (!entries_[found->second]) present_.push_back(found->second);
    entries_[found->second] = entry;
  });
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
