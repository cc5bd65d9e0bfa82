// Scans files that mix good frames, false lengths and junk. A fuzzer cannot guess checksums, so
// the input is a script that writes the file.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <vector>

#include "decode/record/scanner.h"
#include "tests/record_helpers.h"

using namespace fastread::record;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// Lengths of more than a byte would only slow the search: the window shrinks instead.
constexpr size_t kMaxPieceBytes = 255;

std::string write_file(FuzzedDataProvider& script) {
  enum class Piece { kFrame, kJunk, kNearLength, kAnyLength, kCutFrame, kMaxValue = kCutFrame };
  std::string file;
  while (script.remaining_bytes() > 0) {
    const auto piece = script.ConsumeEnum<Piece>();
    const std::string text = script.ConsumeRandomLengthString(kMaxPieceBytes);
    switch (piece) {
      case Piece::kFrame:
        file += framed(text);
        break;
      case Piece::kJunk:
        file += text;
        break;
      case Piece::kNearLength:
        file += header(script.ConsumeIntegral<uint8_t>()) + text;
        break;
      case Piece::kAnyLength:
        file += header(script.ConsumeIntegral<uint64_t>()) + text;
        break;
      case Piece::kCutFrame:
        file += framed(text).substr(0, script.ConsumeIntegral<uint8_t>());
    }
  }
  return file;
}

Scanner scan(Bytes file, uint64_t window_bytes, bool skip_corrupt) {
  Scanner scanner(file.size(), window_bytes, skip_corrupt);
  for (Range wanted; (wanted = scanner.wanted()).size > 0;) {
    require(wanted.size <= file.size() && wanted.start <= file.size() - wanted.size);
    const Bytes bytes = file.subspan(wanted.start, wanted.size);
    require(wanted.size <= window_bytes || is_record_intact(bytes));
    const std::vector<std::byte> copy(bytes.begin(), bytes.end());  // Lets ASan see an overrun.
    scanner.feed(copy);
  }
  return scanner;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider script(data, size);
  const bool skip_corrupt = script.ConsumeBool();
  const uint64_t window_bytes = kFramingBytes + script.ConsumeIntegral<uint8_t>();
  const std::string text = write_file(script);
  const Bytes file = bytes_of(text);

  const Scanner small = scan(file, window_bytes, skip_corrupt);
  const Scanner whole = scan(file, file.size(), skip_corrupt);
  require(small.frames() == whole.frames());
  require(small.damaged_records() == whole.damaged_records());

  uint64_t end = 0;
  uint64_t intact_bytes = 0;
  for (const Range& range : small.frames()) {
    require(range.start >= end);
    const int64_t offsets[] = {0, static_cast<int64_t>(range.size)};
    require(!verify(Frames(file.subspan(range.start, range.size), offsets)));
    end = range.start + range.size;
    intact_bytes += range.size;
  }
  require((intact_bytes < file.size()) == small.first_damage().has_value());
  return 0;
}
