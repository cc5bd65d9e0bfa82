#include "decode/record/scanner.h"

#include <algorithm>
#include <stdexcept>

#include "codec/crc32c.h"
#include "decode/record/frame.h"

namespace fastread::record {

constexpr char kCutShort[] = "the file ends in the middle of a record";

Scanner::Scanner(uint64_t file_bytes, uint64_t window_bytes, bool skip_corrupt)
    : file_bytes_(file_bytes),
      window_bytes_(std::max<uint64_t>(window_bytes, kFramingBytes)),
      skip_corrupt_(skip_corrupt) {}

Range Scanner::wanted() const {
  if (!long_frame_) return {position_, std::min(window_bytes_, file_bytes_ - position_)};
  const uint64_t unchecked = long_frame_->size - long_frame_->checked;
  if (unchecked == 0) return {position_, long_frame_->size};
  return {position_ + long_frame_->checked, std::min(window_bytes_, unchecked)};
}

void Scanner::feed(Bytes bytes) {
  if (bytes.size() != wanted().size) throw std::invalid_argument("not the bytes that were wanted");
  if (long_frame_ && long_frame_->checked < long_frame_->size) return check_long_frame(bytes);
  long_frame_.reset();
  const uint64_t start = position_;
  while (position_ - start < bytes.size() && step(bytes.subspan(position_ - start))) {
  }
}

// Deals with what lies at `position_`, where `rest` begins. False if that takes more bytes.
bool Scanner::step(Bytes rest) {
  const uint64_t bytes_left = file_bytes_ - position_;
  if (bytes_left < kFramingBytes) {
    search_on(kCutShort);
    return true;
  }
  if (rest.size() < kHeaderBytes) return false;
  if (!starts_with_header(rest)) {
    search_on(kBadLengthChecksum);
    return true;
  }
  const auto length = load<uint64_t>(rest.data());
  if (length > bytes_left - kFramingBytes) {
    searching_ = false;
    search_on(kCutShort);
    return true;
  }
  searching_ = false;

  const uint64_t size = length + kFramingBytes;
  if (size > rest.size()) {
    if (size > window_bytes_) long_frame_ = LongFrame{size, kHeaderBytes, 0};
    return false;
  }
  if (const Bytes frame = rest.first(size); is_record_intact(frame)) {
    frames_.push_back({position_, size});
    survey_.add(record_in(frame));
    position_ += size;
  } else {
    skip(size, kBadDataChecksum);
  }
  return true;
}

void Scanner::check_long_frame(Bytes piece) {
  LongFrame& frame = *long_frame_;
  // The end of any piece may be part of the footer, so the next piece begins with it again.
  const Bytes data = piece.first(piece.size() - kFooterBytes);
  frame.crc = codec::crc32c(data, frame.crc);
  frame.checked += data.size();
  if (frame.checked + kFooterBytes < frame.size) return;

  if (masked(frame.crc) == load<uint32_t>(piece.last(kFooterBytes).data())) {
    frame.checked = frame.size;
  } else {
    skip(frame.size, kBadDataChecksum);
    long_frame_.reset();
  }
}

void Scanner::search_on(const char* cause) {
  if (searching_) {
    ++position_;
  } else {
    skip(1, cause);
    searching_ = true;
  }
}

void Scanner::skip(uint64_t bytes, const char* cause) {
  if (damaged_records_++ == 0) first_damage_ = Failure{position_, cause};
  position_ = skip_corrupt_ ? position_ + bytes : file_bytes_;
}

}  // namespace fastread::record
