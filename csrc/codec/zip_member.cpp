#include "codec/zip_member.h"

#include <algorithm>
#include <cstring>

#include "codec/cursor.h"
#include "codec/libraries.h"

namespace fastread::codec {
namespace {

constexpr size_t kSizesAt = 26, kFixedHeaderBytes = 30;

Input stored_bytes(const ZipMember& member, Input in) {
  if (in.size() < kFixedHeaderBytes || std::memcmp(in.data(), "PK\3\4", 4) != 0)
    throw DecodeError("its header is missing");
  Cursor sizes(in.subspan(kSizesAt), "header");  // of the name and of the extra field
  const size_t start =
      kFixedHeaderBytes + sizes.little_endian<uint16_t>() + sizes.little_endian<uint16_t>();
  if (start > in.size() || member.stored_size > in.size() - start)
    throw DecodeError("it runs into the next member");
  return in.subspan(start, member.stored_size);
}

}  // namespace

void decode_zip_member(const ZipMember& member, Input in, Output out) {
  const Input stored = stored_bytes(member, in);
  const bool is_stored = member.method == ZipMember::kStored;
  if ((is_stored ? stored.size() : decode_deflate(stored, out)) != out.size())
    throw DecodeError("its size is not the one in the directory");
  if (is_stored) std::ranges::copy(stored, out.begin());
  if (zng_crc32_z(0, out.data(), out.size()) != member.crc)
    throw DecodeError("its CRC-32 checksum does not match");
}

}  // namespace fastread::codec
