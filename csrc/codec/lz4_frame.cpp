#include <algorithm>
#include <array>
#include <climits>

#include "codec/cursor.h"
#include "codec/libraries.h"

namespace fastread::codec {
namespace {

constexpr uint32_t kFrameMagic = 0x184d2204;
constexpr uint32_t kStoredBlock = 1u << 31;
// The frame's flags.
constexpr uint8_t kVersionMask = 0xc0, kVersion = 0x40, kBlockChecksums = 0x10, kContentSize = 0x08,
                  kContentChecksum = 0x04, kDictionary = 0x01;
constexpr size_t kWindowBytes = 64 << 10;

uint32_t word(Cursor& cursor) { return cursor.little_endian<uint32_t>(); }

// Blosc's copy of LZ4 comes without its xxHash.
uint32_t xxh32(Input data) {
  constexpr uint32_t p1 = 2654435761, p2 = 2246822519, p3 = 3266489917, p4 = 668265263,
                     p5 = 374761393;
  Cursor cursor(data, "LZ4 frame");
  uint32_t hash = p5;
  if (data.size() >= 16) {
    std::array<uint32_t, 4> lanes{p1 + p2, p2, 0, 0 - p1};
    while (cursor.rest().size() >= 16) {
      for (uint32_t& lane : lanes) lane = std::rotl(lane + word(cursor) * p2, 13) * p1;
    }
    hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) + std::rotl(lanes[2], 12) +
           std::rotl(lanes[3], 18);
  }
  hash += data.size();
  while (cursor.rest().size() >= 4) hash = std::rotl(hash + word(cursor) * p3, 17) * p4;
  for (const std::byte byte : cursor.rest()) hash = std::rotl(hash + uint8_t(byte) * p5, 11) * p1;
  hash = (hash ^ hash >> 15) * p2;
  hash = (hash ^ hash >> 13) * p3;
  return hash ^ hash >> 16;
}

void verify_xxhash(Input data, Cursor& checksum) {
  if (xxh32(data) != word(checksum)) throw DecodeError("the LZ4 frame fails its checksum");
}

}  // namespace

size_t decode_lz4_frame(Input in, Output out) {
  Cursor frame(in, "LZ4 frame");
  const uint32_t magic = word(frame);
  const auto flags = frame.big_endian<uint8_t>();
  if (magic != kFrameMagic || (flags & kVersionMask) != kVersion || flags & kDictionary) {
    throw DecodeError("the LZ4 frame has a damaged header");
  }
  frame.skip(flags & kContentSize ? 10 : 2);

  size_t done = 0;
  while (const uint32_t header = word(frame)) {
    const Input block = frame.take(header & ~kStoredBlock);
    const Output rest = out.subspan(done);
    if (flags & kBlockChecksums) verify_xxhash(block, frame);
    if (header & kStoredBlock) {
      std::ranges::copy(block, claim(rest, block.size()).begin());
      done += block.size();
      continue;
    }
    // A block may refer back into the ones before it.
    const size_t window = std::min(done, kWindowBytes);
    const int size = LZ4_decompress_safe_usingDict(block.data(), rest.data(), block.size(),
                                                   std::min<size_t>(rest.size(), INT_MAX),
                                                   rest.data() - window, window);
    if (size < 0) throw DecodeError("the LZ4 frame is damaged");
    done += size;
  }
  if (flags & kContentChecksum) verify_xxhash(out.first(done), frame);
  return done;
}

}  // namespace fastread::codec
