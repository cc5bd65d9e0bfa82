// Finds and verifies the records of one TFRecord file. It does no I/O: the caller reads what
// wanted() names and feeds it in, until nothing is wanted.
//
// It asks for more than a window only to survey a longer record that it has already verified
// piece by piece, so a false length costs no memory.
//
// Ownership: it keeps no pointer to what it is fed. Threads: one at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "decode/record/bytes.h"
#include "decode/record/survey.h"

namespace fastread::record {

struct Range {
  uint64_t start = 0;
  uint64_t size = 0;

  bool operator==(const Range&) const = default;
};

class Scanner {
 public:
  // Without `skip_corrupt` the scan ends at the first damage. With it, a bad record is stepped
  // over and, after a bad length, the scan resumes at the next valid header.
  Scanner(uint64_t file_bytes, uint64_t window_bytes, bool skip_corrupt);

  // Empty once the scan is over.
  Range wanted() const;
  // Throws std::invalid_argument unless `bytes` are as many as were wanted.
  void feed(Bytes bytes);

  // Where the intact records lie, with their framing.
  const std::vector<Range>& frames() const { return frames_; }
  const Survey& survey() const { return survey_; }
  // Damage that leaves no header up to the next record counts as one.
  uint64_t damaged_records() const { return damaged_records_; }
  // `where` is the record's offset in the file.
  const std::optional<Failure>& first_damage() const { return first_damage_; }

 private:
  // The frame at `position_`, while it is too long for a window.
  struct LongFrame {
    uint64_t size;
    uint64_t checked;  // Bytes from its start; equal to `size` once it is known to be intact.
    uint32_t crc;
  };

  bool step(Bytes rest);
  void check_long_frame(Bytes piece);
  void search_on(const char* cause);
  void skip(uint64_t bytes, const char* cause);

  uint64_t file_bytes_;
  uint64_t window_bytes_;
  bool skip_corrupt_;

  uint64_t position_ = 0;
  bool searching_ = false;  // For a header, inside damage that is already counted.
  std::optional<LongFrame> long_frame_;

  std::vector<Range> frames_;
  Survey survey_;
  uint64_t damaged_records_ = 0;
  std::optional<Failure> first_damage_;
};

}  // namespace fastread::record
