#include "codec/snappy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "codec/cursor.h"

namespace fastread::codec {
namespace {

constexpr const char* kDamagedSnappy = "the Snappy stream is damaged";

// The two low bits of an element's first byte.
enum Type : unsigned { kLiteral, kNearCopy, kCopy, kFarCopy };

// A literal's length, less one, is in its tag below this. From here on, it follows the tag.
constexpr size_t kLongLiteralCode = 60;
// No copy is longer, nor any literal whose length is in its tag.
constexpr size_t kMaxShortBytes = 64;
// A shorter literal would take more than 0.6% of its size to list.
constexpr size_t kListedLiteralBytes = 2048;

struct Tag {
  uint8_t bytes;
  uint8_t least_distance;  // at which a short element is one plain move
  uint16_t distance_mask;  // for the two bytes after the tag
  uint32_t distance_base;
};

constexpr auto kTags = [] {
  constexpr uint32_t kNeverShort = UINT32_MAX;
  std::array<Tag, 256> tags{};
  for (unsigned tag = 0; tag < tags.size(); ++tag) {
    const uint8_t bytes = tag % 4 == kNearCopy ? tag / 4 % 8 + 4 : tag / 4 + 1;
    if (tag % 4 == kLiteral) tags[tag] = {bytes, 0, 0, bytes > kLongLiteralCode ? kNeverShort : 0};
    if (tag % 4 == kNearCopy) tags[tag] = {bytes, bytes, 0xff, tag / 32 * 256};
    if (tag % 4 == kCopy) tags[tag] = {bytes, bytes, 0xffff, 0};
    if (tag % 4 == kFarCopy) tags[tag] = {bytes, 0, 0, kNeverShort};
  }
  return tags;
}();

// The ranges may overlap: all is loaded before any is stored.
template <size_t bytes>
void move(const std::byte* from, std::byte* to) {
  std::byte held[bytes];
  std::memcpy(held, from, bytes);
  std::memcpy(to, held, bytes);
}

// Decodes elements into `out`, before which no copy may reach.
class SnappyDecoder {
 public:
  SnappyDecoder(Input in, Output out) : in_(in), out_(out) {}

  size_t consumed() const { return consumed_; }

  // Goes on until `wanted` bytes are there. False if an element does not fit.
  bool decode(size_t wanted, auto on_literal) {
    while (produced_ < wanted) {
      decode_short_elements(wanted);
      if (produced_ < wanted && !decode_any_element(on_literal)) return false;
    }
    return true;
  }

 private:
  // Whether a literal or a copy comes next can't be predicted, so no branch depends on it.
  void decode_short_elements(size_t wanted) {
    if (in_.size() <= kMaxShortBytes || out_.size() <= kMaxShortBytes) return;
    const size_t in_end = in_.size() - kMaxShortBytes;
    const size_t out_end = std::min(wanted, out_.size() - kMaxShortBytes);
    const std::byte* const in = in_.data();
    std::byte* const out = out_.data();
    size_t consumed = consumed_, produced = produced_;
    while (consumed < in_end && produced < out_end) {
      const auto code = static_cast<size_t>(in[consumed]);
      const Tag& tag = kTags[code];
      uint16_t following;
      std::memcpy(&following, in + consumed + 1, sizeof following);
      const size_t distance = tag.distance_base + (following & tag.distance_mask);
      if (distance < tag.least_distance || distance > produced) [[unlikely]] {
        break;
      }
      const size_t type = code % 4;
      // By a mask and an index, since GCC turns a conditional into a branch.
      const std::byte* const sources[] = {out + produced - distance, in + consumed + 1};
      const std::byte* const from = sources[type == kLiteral];
      const size_t literal_mask = (type - 1) >> 8;
      consumed += 1 + type + ((code / 4 + 1) & literal_mask);
      const size_t bytes = tag.bytes;
      move<16>(from, out + produced);
      if (bytes > 16) [[unlikely]] {
        move<kMaxShortBytes - 16>(from + 16, out + produced + 16);
      }
      produced += bytes;
    }
    consumed_ = consumed, produced_ = produced;
  }

  bool decode_any_element(auto on_literal) {
    if (consumed_ == in_.size()) return false;
    const auto code = static_cast<size_t>(in_[consumed_++]);
    const Tag& tag = kTags[code];
    const size_t type = code % 4;
    const size_t literal_field = std::max<size_t>(tag.bytes, kLongLiteralCode) - kLongLiteralCode;
    const size_t field_bytes = type == kLiteral ? literal_field : type == kFarCopy ? 4 : type;
    if (field_bytes > in_.size() - consumed_) return false;
    size_t field = 0;
    std::memcpy(&field, in_.data() + consumed_, field_bytes);
    consumed_ += field_bytes;

    const size_t bytes = type == kLiteral && field_bytes ? field + 1 : tag.bytes;
    if (bytes > out_.size() - produced_) return false;
    std::byte* const to = out_.data() + produced_;
    if (type == kLiteral) {
      if (bytes > in_.size() - consumed_) return false;
      on_literal(produced_, consumed_, bytes);
      std::memcpy(to, in_.data() + consumed_, bytes);
      consumed_ += bytes;
    } else {
      const size_t distance = field + (type == kNearCopy ? tag.distance_base : 0);
      if (distance == 0 || distance > produced_) return false;
      const std::byte* const from = to - distance;
      for (size_t i = 0; i < bytes; ++i) to[i] = from[i];
    }
    produced_ += bytes;
    return true;
  }

  const Input in_;
  const Output out_;
  size_t consumed_ = 0, produced_ = 0;
};

void ignore_literal(size_t, size_t, size_t) {}

// Decodes the elements, which begin at `stored`, block by block. It is empty if that fails.
SnappyIndex decode_blocks(Input in, size_t stored, Output out) {
  SnappyIndex index;
  for (size_t first = 0; first < out.size(); first += kSnappyBlockBytes) {
    const Output block =
        out.subspan(first, std::min<size_t>(kSnappyBlockBytes, out.size() - first));
    const auto list = [&](size_t produced, size_t consumed, size_t bytes) {
      if (bytes < std::min(kListedLiteralBytes, block.size())) return;
      index.literals.push_back({static_cast<uint32_t>(first + produced),
                                static_cast<uint32_t>(stored + consumed),
                                static_cast<uint32_t>(bytes)});
    };
    SnappyDecoder decoder(in.subspan(stored), block);
    if (!decoder.decode(block.size(), list)) return {};
    index.blocks.push_back(stored);
    stored += decoder.consumed();
  }
  if (stored != in.size()) return {};
  index.blocks.push_back(stored);
  return index;
}

}  // namespace

SnappyIndex decode_snappy(Input in, Output out) {
  Cursor cursor(in, "Snappy stream");
  if (cursor.varint() != out.size()) throw DecodeError(kDamagedSnappy);
  const Input elements = cursor.rest();
  SnappyIndex index = decode_blocks(in, in.size() - elements.size(), out);
  if (index.blocks.empty()) {
    SnappyDecoder whole(elements, out);
    if (!whole.decode(out.size(), ignore_literal) || whole.consumed() != elements.size()) {
      throw DecodeError(kDamagedSnappy);
    }
  }
  return index;
}

void decode_snappy_block(Input in, Output out, size_t wanted) {
  if (!SnappyDecoder(in, out).decode(wanted, ignore_literal)) throw DecodeError(kDamagedSnappy);
}

}  // namespace fastread::codec
