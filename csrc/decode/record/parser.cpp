#include "decode/record/parser.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace fastread::record {
namespace {

struct Misfit : std::runtime_error {
  Misfit(const Column& column, const std::string& problem)
      : std::runtime_error((column.is_list ? "a step of feature list '" : "feature '") +
                           column.name + "' " + problem) {}
};

// Calls `visit(row)` for each row, up to the first that is refused.
template <typename Visit>
std::optional<Failure> for_each_row(size_t rows, Visit visit) {
  size_t row = 0;
  try {
    for (; row < rows; ++row) visit(row);
  } catch (const Malformed& error) {
    return Failure{row, kNotAnExample + std::string(error.what())};
  } catch (const Misfit& error) {
    return Failure{row, error.what()};
  }
  return std::nullopt;
}

std::string name_of(Kind kind) {
  return kind == Kind::kBytes ? "bytes" : kind == Kind::kFloat ? "float32" : "int64";
}

bool defaults_fit(const Column& column) {
  if (!column.defaults) return true;
  if (column.count && column.defaults->size() != *column.count) return false;
  const size_t width = column.kind == Kind::kFloat ? sizeof(float) : sizeof(int64_t);
  return column.kind == Kind::kBytes ||
         std::all_of(column.defaults->begin(), column.defaults->end(),
                     [&](const std::string& value) { return value.size() == width; });
}

bool takes_defaults(const Column& column, const Feature& feature) {
  return column.defaults && (column.count ? feature.count() == 0 : feature.kind() == Kind::kNone);
}

// An empty list fits a column of any kind: a writer cannot tell the kind of no values.
void check_fit(const Column& column, const Feature& feature) {
  if (feature.count() > 0 && feature.kind() != column.kind) {
    throw Misfit(column, "holds " + name_of(feature.kind()) + ", but the column holds " +
                             name_of(column.kind));
  }
  if (!column.count || feature.count() == *column.count) return;
  if (feature.count() == 0) throw Misfit(column, "is missing or empty, and has no default");
  throw Misfit(column, "has a list of " + std::to_string(feature.count()) +
                           ", but the column's shape takes " + std::to_string(*column.count));
}

void measure_step(const Column& column, const Feature& feature, ColumnSize& size) {
  ++size.steps;
  if (takes_defaults(column, feature)) {
    size.count += column.defaults->size();
    for (const std::string& value : *column.defaults) size.value_bytes += value.size();
  } else {
    check_fit(column, feature);
    size.count += feature.count();
    size.value_bytes += feature.decoded_bytes();
  }
}

// Appends a step after what is `written`. In place of a string's end it stores the string's size.
void write_step(const Column& column, const Feature& feature, const ColumnOutput& output,
                ColumnSize& written) {
  std::byte* values = output.values.data() + written.value_bytes;
  int64_t* sizes =
      column.kind == Kind::kBytes ? output.string_offsets.data() + written.count + 1 : nullptr;
  if (takes_defaults(column, feature)) {
    for (const std::string& value : *column.defaults) {
      values = std::copy_n(reinterpret_cast<const std::byte*>(value.data()), value.size(), values);
      if (sizes) *sizes++ = std::ssize(value);
    }
  } else {
    feature.decode(values, sizes);
  }
  measure_step(column, feature, written);
  if (!output.step_offsets.empty()) output.step_offsets[written.steps] = written.count;
}

bool output_fits(const Column& column, const ColumnOutput& output, ColumnSize size, size_t rows) {
  return output.values.size() == size.value_bytes &&
         (output.step_offsets.empty() || output.step_offsets.size() == size.steps + 1) &&
         (output.row_offsets.empty() || output.row_offsets.size() == rows + 1) &&
         output.string_offsets.size() == (column.kind == Kind::kBytes ? size.count + 1 : 0);
}

}  // namespace

Parser::Parser(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) {
    if (column.kind == Kind::kNone || !defaults_fit(column)) {
      throw std::invalid_argument("the column '" + column.name + "' is not valid");
    }
    const size_t next = slots_[0].size() + slots_[1].size();
    slot_of_.push_back(slots_[column.is_list].emplace(column.name, next).first->second);
  }
}

void Parser::find_entries(Bytes record, std::vector<Bytes>& entries) const {
  entries.assign(slots_[0].size() + slots_[1].size(), Bytes());
  for (const bool is_list : {false, true}) {
    const NameMap& slots = slots_[is_list];
    if (slots.empty()) continue;
    for_each_delimited(record, is_list ? kFeatureLists : kContext, [&](Bytes map) {
      for_each_entry(map, [&](std::string_view name, Bytes entry) {
        if (const auto slot = slots.find(name); slot != slots.end()) entries[slot->second] = entry;
      });
    });
  }
}

std::optional<Failure> Parser::measure(const Frames& frames) {
  rows_ = frames.size();
  sizes_.clear();
  steps_.clear();
  step_ends_.clear();
  steps_.reserve(rows_ * columns_.size());
  step_ends_.reserve(rows_ * columns_.size());

  std::vector<ColumnSize> sizes(columns_.size());
  std::vector<Bytes> entries;
  auto failure = for_each_row(rows_, [&](size_t row) {
    find_entries(record_in(frames[row]), entries);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const auto add = [&](const Feature& step) {
        measure_step(columns_[i], steps_.emplace_back(step), sizes[i]);
      };
      if (columns_[i].is_list) {
        for_each_step(entries[slot_of_[i]], add);
      } else {
        add(Feature::of_entry(entries[slot_of_[i]]));
      }
      step_ends_.push_back(steps_.size());
    }
  });
  if (!failure) sizes_ = std::move(sizes);
  return failure;
}

std::optional<Failure> Parser::write(std::span<const ColumnOutput> outputs) const {
  bool fit = outputs.size() == columns_.size() && sizes_.size() == columns_.size();
  for (size_t i = 0; fit && i < columns_.size(); ++i) {
    fit = output_fits(columns_[i], outputs[i], sizes_[i], rows_);
  }
  if (!fit) throw std::invalid_argument("the outputs are not of the measured sizes");

  std::vector<ColumnSize> written(columns_.size());
  size_t step = 0;
  auto failure = for_each_row(rows_, [&](size_t row) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      for (const size_t end = step_ends_[row * columns_.size() + i]; step < end; ++step) {
        write_step(columns_[i], steps_[step], outputs[i], written[i]);
      }
      if (!outputs[i].row_offsets.empty()) outputs[i].row_offsets[row + 1] = written[i].steps;
    }
  });
  if (failure) return failure;

  for (const ColumnOutput& output : outputs) {
    if (!output.row_offsets.empty()) output.row_offsets[0] = 0;
    if (!output.step_offsets.empty()) output.step_offsets[0] = 0;
    if (const std::span<int64_t> offsets = output.string_offsets; !offsets.empty()) {
      offsets[0] = 0;
      std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    }
  }
  return std::nullopt;
}

}  // namespace fastread::record
