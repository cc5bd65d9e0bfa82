#include <doctest/doctest.h>

#include <random>
#include <string>
#include <vector>

#include "decode/record/parser.h"
#include "decode/record/scanner.h"
#include "tests/record_helpers.h"

namespace fastread::record {
namespace {

using namespace std::string_literals;
using Strings = std::vector<std::string>;
using Integers = std::vector<int64_t>;

struct Scan {
  Scan(const std::string& file, uint64_t window_bytes, bool skip_corrupt)
      : scanner(file.size(), window_bytes, skip_corrupt) {
    for (Range wanted; (wanted = scanner.wanted()).size > 0;) {
      largest_read = std::max(largest_read, wanted.size);
      scanner.feed(bytes_of(file.substr(wanted.start, wanted.size)));
    }
    for (const Range& frame : scanner.frames()) {
      records.push_back(file.substr(frame.start + kHeaderBytes, frame.size - kFramingBytes));
    }
  }

  Scanner scanner;
  Strings records;
  uint64_t largest_read = 0;
};

struct Records {
  explicit Records(const Strings& records) {
    for (const std::string& record : records) offsets.push_back((data += framed(record)).size());
  }

  Frames frames() const { return {bytes_of(data), offsets}; }

  std::string data;
  Integers offsets = {0};
};

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(uint64_t number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}

std::string packed(const Integers& values) {
  std::string run;
  for (const int64_t value : values) run += varint(value);
  return field(3, field(1, run));
}

// Examples that are joined end to end merge.
std::string example(const std::string& name, const std::string& feature) {
  return field(1, field(1, field(1, name) + field(2, feature)));
}

template <typename T>
std::vector<T> contents(const std::vector<std::byte>& values) {
  const auto* first = reinterpret_cast<const T*>(values.data());
  return {first, first + values.size() / sizeof(T)};
}

Parsed parse(const Strings& records, const Column& column) {
  return {Records(records).frames(), column};
}

const Column kIntegers = {"x", Kind::kInt64, {}, {}};

TEST_CASE("CRC-32C gives the published check values") {
  for (const auto crc : {codec::crc32c, codec::crc32c_portable}) {
    CHECK(crc(bytes_of(""), 0) == 0);
    CHECK(crc(bytes_of("123456789"), 0) == 0xe3069283);
    CHECK(crc(bytes_of(std::string(32, '\0')), 0) == 0x8a9136aa);
    CHECK(crc(bytes_of(std::string(32, '\xff')), 0) == 0x62a8ab43);
  }
}

TEST_CASE("both CRC-32Cs agree at any length and alignment, whole or continued") {
  std::mt19937 random(1);
  std::vector<std::byte> noise(5000);
  for (std::byte& byte : noise) byte = static_cast<std::byte>(random());
  for (size_t size = 0; size < 4900; size += 1 + size / 50) {
    const Bytes bytes = Bytes(noise).subspan(random() % 16, size);
    const size_t cut = random() % (size + 1);
    CHECK(codec::crc32c(bytes) == codec::crc32c_portable(bytes));
    CHECK(codec::crc32c(bytes.subspan(cut), codec::crc32c_portable(bytes.first(cut))) ==
          codec::crc32c(bytes));
    CHECK(codec::crc32c_portable(bytes.subspan(cut), codec::crc32c(bytes.first(cut))) ==
          codec::crc32c(bytes));
  }
}

TEST_CASE("the scanner finds the same records through a window of any size") {
  const Strings records = {"first", "", std::string(100, 'x'), "a", std::string(33, 'y'), ""};
  const std::string file = Records(records).data;
  for (size_t window = 0; window <= file.size(); ++window) {
    const Scan scan(file, window, false);
    CHECK(scan.records == records);
    CHECK_FALSE(scan.scanner.first_damage());
  }
}

TEST_CASE("damage to any byte costs that record alone, or ends a strict scan there") {
  const Records batch({"before", std::string(50, 'x'), "after"});
  for (const size_t window : {20, 1000}) {
    for (int64_t at = batch.offsets[1]; at < batch.offsets[2]; ++at) {
      Records damaged = batch;
      damaged.data[at] ^= 4;
      CHECK(verify(damaged.frames()).value().where == 1);

      const Scan lenient(damaged.data, window, true);
      CHECK(lenient.records == Strings{"before", "after"});
      CHECK(lenient.scanner.damaged_records() == 1);

      const Scan strict(damaged.data, window, false);
      CHECK(strict.records == Strings{"before"});
      CHECK(strict.scanner.first_damage().value().where == batch.offsets[1]);
    }
  }
}

TEST_CASE("a file that is cut anywhere in its last record keeps the others") {
  const Records batch({"whole", std::string(50, 'x')});
  for (size_t size = batch.offsets[1] + 1; size < batch.data.size(); ++size) {
    const Scan scan(batch.data.substr(0, size), 32, true);
    CHECK(scan.records == Strings{"whole"});
    CHECK(scan.scanner.damaged_records() == 1);
    CHECK(scan.scanner.first_damage().value().where == batch.offsets[1]);
  }
}

TEST_CASE("a false length with a true checksum never asks for more than a window") {
  for (const uint64_t length : {uint64_t{9000}, uint64_t{1} << 60, UINT64_MAX}) {
    const Scan scan(header(length) + std::string(9004, 'x') + framed("after"), 64, true);
    CHECK(scan.records == Strings{"after"});
    CHECK(scan.largest_read == 64);
  }
}

TEST_CASE("frames are stripped in place") {
  Records batch({"ab", "", "cde"});
  CHECK_FALSE(verify(batch.frames()));
  unframe(batch.frames(), reinterpret_cast<std::byte*>(batch.data.data()));
  CHECK(batch.data.starts_with("abcde"));
}

TEST_CASE("offsets that cannot be frames are refused") {
  const std::string data(40, 'x');
  for (const Integers& offsets : {Integers{}, {0, 39}, {0, 30, 40}, {0, 60, 40}, {-8, 40}}) {
    CHECK_THROWS_AS(Frames(bytes_of(data), offsets), std::invalid_argument);
  }
}

TEST_CASE("integers are read packed, unpacked and negative") {
  const std::string unpacked = field(3, "\x08" + varint(-2) + "\x08" + varint(300));
  const Parsed parsed = parse(
      {example("x", packed({INT64_MIN, 1, INT64_MAX})), "", example("x", unpacked)}, kIntegers);
  CHECK(contents<int64_t>(parsed.values) == Integers{INT64_MIN, 1, INT64_MAX, -2, 300});
  CHECK(parsed.step_offsets == Integers{0, 3, 3, 5});
}

TEST_CASE("floats are read packed and unpacked") {
  const std::string list = field(1, stored(1.5f) + stored(-2.f)) + "\x0d" + stored(3.f);
  const Parsed parsed = parse({example("x", field(2, list))}, {"x", Kind::kFloat, 3, {}});
  CHECK(contents<float>(parsed.values) == std::vector{1.5f, -2.f, 3.f});
}

TEST_CASE("strings and their defaults get two levels of offsets") {
  const std::string strings = field(1, field(1, "ab") + field(1, "") + field(1, "c"));
  const Parsed parsed = parse({example("x", strings), "", example("x", field(1, ""))},
                              {"x", Kind::kBytes, {}, Strings{"de"}});
  CHECK(contents<char>(parsed.values) == std::vector{'a', 'b', 'c', 'd', 'e'});
  CHECK(parsed.string_offsets == Integers{0, 2, 2, 3, 5});
  CHECK(parsed.step_offsets == Integers{0, 3, 4, 4});
}

TEST_CASE("a feature list has steps, and is apart from the feature of its name") {
  const auto lists = [](const std::string& steps) {
    return field(2, field(1, field(1, "x") + field(2, steps)));
  };
  const std::string steps = field(1, packed({1, 2})) + field(1, "") + field(1, packed({3}));
  const Strings records = {example("x", packed({9})) + lists(steps), "",
                           lists(steps) + lists(field(1, packed({4})))};
  const Parsed parsed = parse(records, {"x", Kind::kInt64, {}, {}, true});
  CHECK(contents<int64_t>(parsed.values) == Integers{1, 2, 3, 4});
  CHECK(parsed.step_offsets == Integers{0, 2, 2, 3, 4});
  CHECK(parsed.row_offsets == Integers{0, 3, 3, 4});
  CHECK(contents<int64_t>(parse(records, kIntegers).values) == Integers{9});
}

TEST_CASE("repeated and unknown fields mean what they mean to protobuf") {
  const std::string unknown = "\x20\x01\x29"s + "12345678" + "\x33\x3b\x08\x01\x3c\x34";
  const std::pair<std::string, Integers> cases[] = {
      {example("x", packed({1})) + example("x", packed({2})), {2}},
      {example("x", packed({1}) + packed({2})), {1, 2}},
      {example("x", packed({1}) + field(1, "") + packed({2})), {2}},
      {unknown + example("x", unknown + packed({1}) + field(9, "?")), {1}},
      {field(1, field(1, field(2, packed({1})) + field(1, "x"))), {1}},
  };
  for (const auto& [record, expected] : cases) {
    CHECK(contents<int64_t>(parse({record}, kIntegers).values) == expected);
  }
}

TEST_CASE("a record that does not fit is named, with its feature") {
  const Column pair = {"x", Kind::kInt64, 2, {}};
  const std::pair<std::string, std::string> cases[] = {
      {"", "feature 'x' is missing"},
      {example("x", packed({1})), "feature 'x' has a list of 1"},
      {example("x", field(1, field(1, "a"))), "feature 'x' holds bytes"},
      {example("x", packed({1, 2})).substr(0, 8), kNotAnExample},
      {example("x", field(3, field(1, "\x01\x80"))), kNotAnExample},
      {example("x", field(3, field(1, std::string(10, '\x80') + "\x01\x01"))), kNotAnExample},
  };
  for (const auto& [record, cause] : cases) {
    const Failure failure = parse({example("x", packed({1, 2})), record}, pair).failure.value();
    CHECK(failure.where == 1);
    CHECK(failure.cause.starts_with(cause));
  }
}

TEST_CASE("outputs of another size than was measured are refused") {
  const Records batch({example("x", packed({1, 2}))});
  std::byte values[16];
  const ColumnOutput exact[] = {{values, {}, {}}};
  const ColumnOutput small[] = {{std::span(values).first(8), {}, {}}};
  Parser parser({kIntegers});
  CHECK_THROWS_AS(parser.write(exact), std::invalid_argument);
  CHECK_FALSE(parser.measure(batch.frames()));
  CHECK_THROWS_AS(parser.write(small), std::invalid_argument);
  CHECK_FALSE(parser.write(exact));
}

TEST_CASE("the survey notes counts, absences and a change of kind") {
  Survey survey;
  for (const std::string& record :
       {example("x", field(2, "")), example("x", packed({1, 2, 3})), ""s,
        example("x", packed({1, 2})), example("x", field(1, field(1, "a") + field(1, "b")))}) {
    survey.add(bytes_of(record));
  }
  const SeenFeature& seen = survey.features().at(0);
  CHECK((seen.kind == Kind::kInt64 && seen.first_record == 1));
  CHECK((seen.other_kind == Kind::kBytes && seen.other_record == 4));
  CHECK((seen.records == 3 && seen.min_count == 2 && seen.max_count == 3));

  survey.add(bytes_of("\xff"));
  CHECK(survey.failure().value().where == 5);
}

TEST_CASE("the survey gives up on names without end") {
  Survey survey;
  for (size_t i = 0; i <= Survey::kMaxFeatures; ++i) {
    survey.add(bytes_of(example(std::to_string(i), "")));
  }
  CHECK(survey.failure().value().where == Survey::kMaxFeatures);
  CHECK(survey.features().empty());
}

}  // namespace
}  // namespace fastread::record
