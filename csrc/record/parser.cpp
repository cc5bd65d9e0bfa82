#include "record/parser.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace fastread::record {
namespace {

struct Misfit : std::runtime_error {
  Misfit(const Column& column, const std::string& problem)
      : std::runtime_error("feature '" + column.name + "' " + problem) {}
};

std::string name_of(Kind kind) {
  return kind == Kind::kBytes ? "bytes" : kind == Kind::kFloat ? "float32" : "int64";
}

std::span<int64_t> integers_in(Buffer& buffer) {
  return {reinterpret_cast<int64_t*>(buffer.data.get()), buffer.size / sizeof(int64_t)};
}

bool defaults_fit(const Column& column) {
  if (!column.defaults) return true;
  if (column.count && column.defaults->size() != *column.count) return false;
  const size_t width = column.kind == Kind::kFloat ? sizeof(float) : sizeof(int64_t);
  return column.kind == Kind::kBytes ||
         std::all_of(column.defaults->begin(), column.defaults->end(),
                     [&](const std::string& value) { return value.size() == width; });
}

// Builds one column in two passes, so that its memory is allocated once and exactly: add() for
// every row, then allocate(), then write() for every row.
class ColumnBuilder {
 public:
  ColumnBuilder(const Column& column, size_t rows) : column_(column) { features_.reserve(rows); }

  void add(Bytes entry) {
    const Feature& feature = features_.emplace_back(entry);
    if (takes_defaults(feature)) {
      count_ += column_.defaults->size();
      for (const std::string& value : *column_.defaults) value_bytes_ += value.size();
    } else {
      check(feature);
      count_ += feature.count();
      value_bytes_ += feature.decoded_bytes();
    }
  }

  void allocate() {
    parsed_.values = Buffer(value_bytes_);
    parsed_.row_offsets = Buffer((features_.size() + 1) * sizeof(int64_t));
    if (has_strings()) parsed_.string_offsets = Buffer((count_ + 1) * sizeof(int64_t));
    count_ = value_bytes_ = 0;
  }

  void write(size_t row) {
    integers_in(parsed_.row_offsets)[row] = count_;
    if (const Feature& feature = features_[row]; !takes_defaults(feature)) {
      feature.decode(next_value(), has_strings() ? next_string_size() : nullptr);
      count_ += feature.count();
      value_bytes_ += feature.decoded_bytes();
      return;
    }
    for (const std::string& value : *column_.defaults) {
      std::memcpy(next_value(), value.data(), value.size());
      if (has_strings()) *next_string_size() = std::ssize(value);
      count_ += 1;
      value_bytes_ += value.size();
    }
  }

  ParsedColumn finish() {
    integers_in(parsed_.row_offsets).back() = count_;
    if (has_strings()) {
      const std::span<int64_t> offsets = integers_in(parsed_.string_offsets);
      offsets.front() = 0;
      std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    }
    return std::move(parsed_);
  }

 private:
  bool has_strings() const { return column_.kind == Kind::kBytes; }
  std::byte* next_value() { return parsed_.values.data.get() + value_bytes_; }
  int64_t* next_string_size() { return integers_in(parsed_.string_offsets).data() + count_ + 1; }

  bool takes_defaults(const Feature& feature) const {
    return column_.defaults &&
           (column_.count ? feature.count() == 0 : feature.kind() == Kind::kNone);
  }

  // An empty list fits a column of any kind: a writer cannot tell the kind of no values.
  void check(const Feature& feature) const {
    if (feature.count() > 0 && feature.kind() != column_.kind) {
      throw Misfit(column_, "holds " + name_of(feature.kind()) + ", but the column holds " +
                                name_of(column_.kind));
    }
    if (!column_.count || feature.count() == *column_.count) return;
    if (feature.count() == 0) throw Misfit(column_, "is missing or empty, and has no default");
    throw Misfit(column_, "has a list of " + std::to_string(feature.count()) +
                              ", but the column's shape takes " + std::to_string(*column_.count));
  }

  const Column& column_;
  std::vector<Feature> features_;
  ParsedColumn parsed_;
  // Of the rows that the current pass has seen.
  size_t count_ = 0;
  size_t value_bytes_ = 0;
};

}  // namespace

Parser::Parser(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) {
    if (column.kind == Kind::kNone || !defaults_fit(column) ||
        !positions_.emplace(column.name, positions_.size()).second) {
      throw std::invalid_argument("the column '" + column.name + "' is not valid");
    }
  }
}

std::optional<Failure> Parser::parse(const Frames& frames,
                                     std::vector<ParsedColumn>& parsed) const {
  std::vector<ColumnBuilder> builders;
  builders.reserve(columns_.size());
  for (const Column& column : columns_) builders.emplace_back(column, frames.size());

  size_t row = 0;
  try {
    std::vector<Bytes> entries;
    for (row = 0; row < frames.size(); ++row) {
      entries.assign(columns_.size(), Bytes());
      for_each_entry(record_in(frames[row]), [&](std::string_view name, Bytes entry) {
        const auto found = positions_.find(name);
        if (found != positions_.end()) entries[found->second] = entry;
      });
      for (size_t i = 0; i < builders.size(); ++i) builders[i].add(entries[i]);
    }
    for (ColumnBuilder& builder : builders) builder.allocate();
    for (row = 0; row < frames.size(); ++row) {
      for (ColumnBuilder& builder : builders) builder.write(row);
    }
  } catch (const Malformed& error) {
    return Failure{row, kNotAnExample + std::string(error.what())};
  } catch (const Misfit& error) {
    return Failure{row, error.what()};
  }

  parsed.clear();
  for (ColumnBuilder& builder : builders) parsed.push_back(builder.finish());
  return std::nullopt;
}

}  // namespace fastread::record
