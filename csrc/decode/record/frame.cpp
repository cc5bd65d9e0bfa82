#include "decode/record/frame.h"

#include <algorithm>
#include <stdexcept>

#include "codec/crc32c.h"

namespace fastread::record {

bool starts_with_header(Bytes bytes) {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  return bytes.size() >= kHeaderBytes &&
         masked(codec::crc32c(bytes.first(kLengthBytes))) == load<uint32_t>(&bytes[kLengthBytes]);
}

bool is_record_intact(Bytes frame) {
  return masked(codec::crc32c(record_in(frame))) == load<uint32_t>(frame.last(kFooterBytes).data());
}

Frames::Frames(Bytes bytes, std::span<const int64_t> offsets) : bytes_(bytes), offsets_(offsets) {
  const auto too_close = [](int64_t start, int64_t end) {
    return end < start || end - start < int64_t{kFramingBytes};
  };
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != std::ssize(bytes) ||
      std::adjacent_find(offsets.begin(), offsets.end(), too_close) != offsets.end()) {
    throw std::invalid_argument("the offsets do not cut the bytes into frames");
  }
}

std::optional<Failure> verify(const Frames& frames) {
  for (size_t i = 0; i < frames.size(); ++i) {
    const Bytes frame = frames[i];
    if (!starts_with_header(frame)) return Failure{i, kBadLengthChecksum};
    if (load<uint64_t>(frame.data()) != frame.size() - kFramingBytes) {
      return Failure{i, "a record's length has changed since the file was scanned"};
    }
    if (!is_record_intact(frame)) return Failure{i, kBadDataChecksum};
  }
  return std::nullopt;
}

void unframe(const Frames& frames, std::byte* out) {
  for (size_t i = 0; i < frames.size(); ++i) {
    const Bytes record = record_in(frames[i]);
    std::memmove(out, record.data(), record.size());
    out += record.size();
  }
}

}  // namespace fastread::record
