// Surveys arbitrary bytes as a tf.train.Example, and parses them into the columns that the survey
// found and into columns that they may not fit.
#include <cstdlib>
#include <vector>

#include "record/parser.h"
#include "record/survey.h"
#include "tests/record_writer.h"

using namespace fastread::record;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// The last of the offsets, which must rise from 0.
size_t end_of(const Buffer& offsets) {
  int64_t end = 0;
  for (size_t at = 0; at < offsets.size; at += sizeof end) {
    const auto offset = load<int64_t>(&offsets.data[at]);
    require(at == 0 ? offset == 0 : offset >= end);
    end = offset;
  }
  return end;
}

// How many values each column has, or nothing if the records are refused.
std::optional<std::vector<size_t>> parse(const Frames& frames, const std::vector<Column>& columns) {
  std::vector<ParsedColumn> parsed;
  if (Parser(columns).parse(frames, parsed)) return std::nullopt;
  std::vector<size_t> counts;
  for (size_t i = 0; i < columns.size(); ++i) {
    const size_t count = counts.emplace_back(end_of(parsed[i].row_offsets));
    if (columns[i].count) require(count == *columns[i].count * frames.size());
    if (columns[i].kind == Kind::kBytes) {
      require(parsed[i].string_offsets.size == (count + 1) * sizeof(int64_t));
      require(parsed[i].values.size == end_of(parsed[i].string_offsets));
    } else {
      require(parsed[i].values.size == count * (columns[i].kind == Kind::kFloat ? 4 : 8));
    }
  }
  return counts;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view record(reinterpret_cast<const char*>(data), size);
  const std::string batch = framed(record) + framed(record);
  const int64_t offsets[] = {0, std::ssize(batch) / 2, std::ssize(batch)};
  const Frames frames(bytes_of(batch), offsets);

  Survey survey;
  survey.add(bytes_of(record));
  std::vector<Column> surveyed;
  for (const SeenFeature& seen : survey.features()) {
    surveyed.push_back({seen.name, seen.kind == Kind::kNone ? Kind::kFloat : seen.kind, {}, {}});
  }
  if (const auto counts = parse(frames, surveyed)) {
    for (size_t i = 0; i < surveyed.size(); ++i) {
      require((*counts)[i] == survey.features()[i].max_count * frames.size());
    }
  }

  const std::vector<std::string> defaults = {"12345678", "abcdefgh"};
  parse(frames, {{"", Kind::kInt64, 2, defaults}, {"a", Kind::kBytes, {}, defaults}});
  parse(frames, {{"", Kind::kBytes, 1, {}}});
  parse(frames, {{"", Kind::kFloat, 3, {}}});
  return 0;
}
