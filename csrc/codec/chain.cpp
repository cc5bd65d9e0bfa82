#include "codec/chain.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "codec/crc32c.h"
#include "codec/cursor.h"
#include "codec/scratch.h"

namespace fastread {

using namespace codec;

struct CodecChain::Kind {
  // A checksum is stripped in place, and needs no output.
  enum Trait { kCompresses = 1, kShuffles = 2, kAddsChecksum = 4 };

  std::string_view name;
  Input (*undo)(Input in, Output out, const Codec& options);
  int traits = kCompresses;
};

namespace {

using enum CodecChain::Kind::Trait;

constexpr size_t kChecksumBytes = sizeof(uint32_t);

template <size_t (*decode)(Input, Output)>
Input decompress(Input in, Output out, const Codec&) {
  return out.first(decode(in, out));
}

template <bool (*matches)(Input, uint32_t)>
Input verify(Input in, Output, const Codec& codec) {
  if (in.size() < kChecksumBytes) throw DecodeError("the " + codec.name + " checksum is missing");
  const Input data = in.first(in.size() - kChecksumBytes);
  if (matches(data, Cursor(in.last(kChecksumBytes), "checksum").little_endian<uint32_t>()))
    return data;
  throw DecodeError("the " + codec.name + " checksum does not match");
}

bool matches_crc32c(Input data, uint32_t stored) { return crc32c(data) == stored; }

Input undo_shuffle(Input in, Output out, const Codec& options) {
  return out.first(unshuffle(in, out, options.element_bytes));
}

template <BitshuffleCodec inner>
Input undo_bitshuffle(Input in, Output out, const Codec& options) {
  return out.first(decode_bitshuffle(in, out, options, inner));
}

constexpr CodecChain::Kind kKinds[] = {
    {"zlib", decompress<decode_zlib>},
    {"gzip", decompress<decode_gzip>},
    {"deflate", decompress<decode_deflate>},
    {"zstd", decompress<decode_zstd>},
    {"lzf", decompress<decode_lzf>},
    {"sized_lz4", decompress<decode_sized_lz4>},
    {"lz4_blocks", decompress<decode_lz4_blocks>},
    {"lz4_frame", decompress<decode_lz4_frame>},
    {"blosc", decompress<decode_blosc>},
    {"blosc2", decompress<decode_blosc2>},
    {"shuffle", undo_shuffle, kShuffles},
    {"bitshuffle", undo_bitshuffle<BitshuffleCodec::kNone>, kShuffles},
    {"bitshuffle_lz4", undo_bitshuffle<BitshuffleCodec::kLz4>, kShuffles | kCompresses},
    {"bitshuffle_zstd", undo_bitshuffle<BitshuffleCodec::kZstd>, kShuffles | kCompresses},
    {"fletcher32", verify<matches_fletcher32>, kAddsChecksum},
    {"crc32c", verify<matches_crc32c>, kAddsChecksum},
};

// `skipped` has one bit for each.
constexpr size_t kMaxCodecs = 32;

// Between two compressors the size of the data is unknown. It is seldom much above the unit's, so
// that is tried first. Blocks of a single byte inflate it five times, which sets the limit.
constexpr size_t kHeaderSlackBytes = 4096;
size_t likely_capacity(size_t size) { return size + size / 8 + kHeaderSlackBytes; }
size_t max_capacity(size_t size) { return 8 * size + kHeaderSlackBytes; }

// One codec that was applied to a unit.
struct Step {
  const CodecChain::Kind* kind;
  const Codec* options;
  size_t size;    // of the data that the codec was given, had nothing compressed it
  bool is_exact;  // whether nothing had

  Input undo(Input in, Output out) const { return kind->undo(in, out, *options); }

  Input undo_into(Input in, Scratch& scratch) const {
    if (is_exact) return undo(in, scratch.get(size));
    try {
      return undo(in, scratch.get(likely_capacity(size)));
    } catch (const OutputTooSmall&) {
      return undo(in, scratch.get(max_capacity(size)));
    }
  }
};

}  // namespace

CodecChain::CodecChain(const std::vector<Codec>& codecs) {
  if (codecs.size() > kMaxCodecs) throw std::invalid_argument("a unit has at most 32 codecs");
  for (const Codec& codec : codecs) {
    const Kind* kind = std::ranges::find(kKinds, codec.name, &Kind::name);
    if (kind == std::end(kKinds) || (kind->traits & kShuffles && codec.element_bytes == 0) ||
        codec.block_elements % 8 != 0) {
      throw std::invalid_argument("can't decode " + codec.name + " with these options");
    }
    codecs_.emplace_back(kind, codec);
  }
}

void CodecChain::decode(Input stored, uint32_t skipped, Output unit) const {
  std::array<Step, kMaxCodecs> steps;
  size_t count = 0, size = unit.size();
  bool is_exact = true;
  for (size_t i = 0; i < codecs_.size(); ++i) {
    const auto& [kind, options] = codecs_[i];
    if (skipped >> i & 1 || (kind->undo == undo_shuffle && options.element_bytes == 1)) continue;
    steps[count++] = {kind, &options, size, is_exact};
    if (kind->traits & kAddsChecksum) size += kChecksumBytes;
    if (kind->traits & kCompresses) is_exact = false;
  }

  std::array<Scratch, 2> scratch;
  size_t turn = 0;
  Input data = stored;
  while (count-- > 0) {
    const Step& step = steps[count];
    const bool needs_scratch = count > 0 && !(step.kind->traits & kAddsChecksum);
    data = needs_scratch ? step.undo_into(data, scratch[turn++ % 2]) : step.undo(data, unit);
  }
  if (data.size() != unit.size()) {
    throw DecodeError("the chunk decodes to " + std::to_string(data.size()) +
                      " bytes, but its shape holds " + std::to_string(unit.size()));
  }
  if (data.data() != unit.data()) std::ranges::copy(data, unit.data());
}

}  // namespace fastread
