// Surveys arbitrary bytes as a tf.train.SequenceExample, and parses them into the columns that the
// survey found and into columns that they may not fit.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "decode/record/parser.h"
#include "decode/record/survey.h"
#include "tests/record_helpers.h"

using namespace fastread::record;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// The last of the offsets, which must rise from 0.
size_t end_of(const std::vector<int64_t>& offsets) {
  require(offsets.front() == 0 && std::is_sorted(offsets.begin(), offsets.end()));
  return offsets.back();
}

// How many values the column has, or nothing if the records are refused.
std::optional<size_t> parse(const Frames& frames, const Column& column) {
  const Parsed parsed(frames, column);
  if (parsed.failure) return std::nullopt;
  const size_t steps = end_of(parsed.row_offsets), count = end_of(parsed.step_offsets);
  require(steps + 1 == parsed.step_offsets.size() && (column.is_list || steps == frames.size()));
  if (column.count) require(count == *column.count * steps);
  require(parsed.values.size() == (column.kind == Kind::kBytes   ? end_of(parsed.string_offsets)
                                   : column.kind == Kind::kFloat ? count * sizeof(float)
                                                                 : count * sizeof(int64_t)));
  return count;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view record(reinterpret_cast<const char*>(data), size);
  const std::string batch = framed(record) + framed(record);
  const int64_t offsets[] = {0, std::ssize(batch) / 2, std::ssize(batch)};
  const Frames frames(bytes_of(batch), offsets);

  Survey survey;
  survey.add(bytes_of(record));
  for (const SeenFeature& seen : survey.features()) {
    const Kind kind = seen.kind == Kind::kNone ? Kind::kFloat : seen.kind;
    const auto count = parse(frames, {seen.name, kind, {}, {}, seen.is_list});
    if (survey.failure() || seen.other_kind != Kind::kNone) continue;
    const size_t values = seen.records * frames.size();
    // An overlong integer is the one flaw that only decoding finds.
    require(count ? seen.min_count * values <= *count && *count <= seen.max_count * values
                  : kind == Kind::kInt64);
  }

  const std::vector<std::string> defaults = {"12345678", "abcdefgh"};
  parse(frames, {"", Kind::kInt64, 2, defaults});
  parse(frames, {"", Kind::kBytes, {}, defaults});
  parse(frames, {"", Kind::kBytes, 2, defaults, true});
  parse(frames, {"a", Kind::kFloat, 3, {}});
  return 0;
}
