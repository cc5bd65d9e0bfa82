#include "decode/image/exif.h"

#include <string_view>

namespace fastread::image {
namespace {

using namespace std::string_view_literals;

constexpr auto kExifPrefix = "Exif\0\0"sv;
constexpr auto kXmpPrefix = "http://ns.adobe.com/xap/1.0/\0"sv;
constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kShortType = 3;
constexpr size_t kHeaderBytes = 8;
constexpr size_t kEntryBytes = 12;

int orientation_in_tiff(std::string_view tiff) {
  const bool big_endian = tiff.starts_with("MM\0*"sv);
  if (tiff.size() < kHeaderBytes || !(big_endian || tiff.starts_with("II*\0"sv))) {
    return kUnclearOrientation;
  }
  const auto number = [&](size_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes; ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[offset + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  if (directory + 2 > tiff.size()) return kUnclearOrientation;
  const size_t end = directory + 2 + number(directory, 2) * kEntryBytes;
  if (end > tiff.size()) return kUnclearOrientation;
  for (size_t entry = directory + 2; entry < end; entry += kEntryBytes) {
    if (number(entry, 2) != kOrientationTag) continue;
    if (number(entry + 2, 2) != kShortType || number(entry + 4, 4) != 1) return kUnclearOrientation;
    const uint32_t orientation = number(entry + 8, 2);
    return 1 <= orientation && orientation <= 8 ? orientation : 1;
  }
  return kNoOrientation;
}

}  // namespace

int orientation_in(std::span<const uint8_t> segment) {
  const std::string_view text(reinterpret_cast<const char*>(segment.data()), segment.size());
  if (text.starts_with(kExifPrefix)) return orientation_in_tiff(text.substr(kExifPrefix.size()));
  const bool in_xmp = text.starts_with(kXmpPrefix) && text.find("tiff:Orientation") != text.npos;
  return in_xmp ? kUnclearOrientation : kNoOrientation;
}

}  // namespace fastread::image
