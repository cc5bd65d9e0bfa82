#include "codec/zip_member.h"

#include <algorithm>
#include <cstring>

#include "codec/libraries.h"

namespace fastread::codec {
namespace {

constexpr size_t kNameSizeAt = 26, kExtraSizeAt = 28, kFixedHeaderBytes = 30;

size_t size_at(Input in, size_t at) {
  return std::to_integer<size_t>(in[at]) | std::to_integer<size_t>(in[at + 1]) << 8;
}

Input stored_bytes(const ZipMember& member, Input in) {
  if (in.size() < kFixedHeaderBytes || std::memcmp(in.data(), "PK\3\4", 4) != 0)
    throw DecodeError("its header is missing");
  const size_t start = kFixedHeaderBytes + size_at(in, kNameSizeAt) + size_at(in, kExtraSizeAt);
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
