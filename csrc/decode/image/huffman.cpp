#include "decode/image/huffman.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace fastread::image {
namespace {

using Symbol = HuffmanTable::Symbol;

constexpr int kCoefficients = 64, kLongestAdvance = 16;
constexpr uint8_t kMarker = 0xff, kEndOfImage = 0xd9;
// The end is checked after each MCU: ten blocks of 64 symbols of up to 31 bits, and a load.
constexpr size_t kPaddingBytes = 10 * kCoefficients * 4 + 16;

// Where each coefficient of the zigzag lies in its block. As in libjpeg, any past the end is the
// last. So the zero that ends a block can be stored like any other value.
constexpr auto kPlaces = [] {
  std::array<uint8_t, 2 * kCoefficients> places{};
  places.fill(kCoefficients - 1);
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
      if (row < 8 && column < 8) places[next++] = 8 * row + column;
    }
  }
  return places;
}();

Symbol symbol_of(HuffmanTable::Kind kind, int code_bits, uint8_t meaning) {
  const int zeros = meaning >> 4, value_bits = meaning & 15;
  const bool ends_block = kind == HuffmanTable::kAc && value_bits == 0 && zeros < 15;
  return {static_cast<uint8_t>(code_bits + value_bits),
          static_cast<uint8_t>(ends_block ? kCoefficients : zeros + 1),
          static_cast<uint16_t>((1 << value_bits) - 1)};
}

}  // namespace

HuffmanTable::HuffmanTable(Kind kind, std::span<const uint8_t, kLongestCode> counts,
                           std::span<const uint8_t, 256> values) {
  uint32_t code = 0, place = 0;
  for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
    codes_[length] = {code, counts[length - 1], place};
    for (int i = 0; i < counts[length - 1]; ++i, ++code, ++place) {
      in_order_[place] = symbol_of(kind, length, values[place]);
      if (const int spare = kLookupBits - length; spare >= 0)
        std::fill_n(&symbols_[code << spare], 1 << spare, in_order_[place]);
    }
  }
  if (kind == kDc) return;
  for (size_t start = 0; start < symbols_.size(); ++start) {
    Symbol& pair = pairs_[start] = symbols_[start];
    if (!pair.bits || pair.bits >= kLookupBits || pair.advance == kCoefficients) continue;
    const Symbol second = symbols_[(start << pair.bits) % symbols_.size()];
    const int code_bits = second.bits - std::bit_width(second.value_mask);
    if (pair.bits + code_bits > kLookupBits) continue;
    pair.bits += second.bits;
    pair.advance += second.advance;
  }
}

Symbol HuffmanTable::long_symbol(uint64_t bits) const {
  for (int length = kLookupBits + 1; length <= kLongestCode; ++length) {
    const auto [first, count, place] = codes_[length];
    const uint64_t number = (bits >> (64 - length)) - first;
    if (number < count) return in_order_[place + number];
  }
  return {};
}

// Lives in registers for one MCU. At least 25 bits are always at hand, so that looking a code up
// need not wait for the next load.
struct HuffmanScan::Bits {
  Bits(const uint8_t* bytes, size_t position) : next(bytes + position / 8) {
    fill();
    drop(position % 8);
  }

  void fill() {
    uint64_t word;
    std::memcpy(&word, next, sizeof word);
    if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
    coming |= word >> count;
    next += (63 - count) / 8;
    count |= 56;
  }

  void drop(unsigned bits) {
    coming <<= bits;
    count -= bits;
  }

  // Completes a lookup in `table`. A bad code ends its block.
  Symbol whole(Symbol symbol, const HuffmanTable& table) {
    fill();
    if (symbol.bits) [[likely]]
      return symbol;
    if (symbol = table.long_symbol(coming); symbol.bits) return symbol;
    has_bad_code = true;
    return {.bits = 1, .advance = kCoefficients};
  }

  // The lower half of a size's values are the negative ones.
  int take_value(Symbol symbol) {
    const int mask = symbol.value_mask, value = (coming >> (64 - symbol.bits)) & mask;
    drop(symbol.bits);
    return value - (mask & ((2 * value - mask) >> 31));
  }

  void read_ac(const HuffmanTable& table, Block& block) {
    for (size_t last = 0; last < kCoefficients - 1;) {
      const Symbol symbol = whole(table.short_symbol(coming), table);
      block[kPlaces[last += symbol.advance]] = take_value(symbol);
    }
  }

  void skip_ac(const HuffmanTable& table) {
    size_t last = 0;
    const auto skip = [&](Symbol found) {
      const Symbol symbol = whole(found, table);
      drop(symbol.bits);
      last += symbol.advance;
    };
    // Near the end, the first of a pair may fill the block, and the second belong to the next.
    while (last < kCoefficients - 1 - kLongestAdvance) skip(table.short_pair(coming));
    while (last < kCoefficients - 1) skip(table.short_symbol(coming));
  }

  const uint8_t* next;
  uint64_t coming = 0;
  unsigned count = 0;
  bool has_bad_code = false;
};

std::unique_ptr<HuffmanScan> HuffmanScan::of(std::span<const uint8_t> rest) {
  auto scan = std::make_unique<HuffmanScan>();
  scan->bytes_ = std::make_unique_for_overwrite<uint8_t[]>(rest.size() + kPaddingBytes);
  while (rest.size() > 1) {  // in the data, a zero is stuffed after each byte like a marker's
    const auto* found = std::memchr(rest.data(), kMarker, rest.size() - 1);
    if (!found) break;
    const size_t length = static_cast<const uint8_t*>(found) - rest.data();
    std::memcpy(&scan->bytes_[scan->size_], rest.data(), length + 1);
    if (rest[length + 1] == kEndOfImage) {
      std::fill_n(&scan->bytes_[scan->size_ += length], kPaddingBytes, 0);
      return scan;
    }
    if (rest[length + 1] != 0) break;
    scan->size_ += length + 1;
    rest = rest.subspan(length + 2);
  }
  return nullptr;
}

void HuffmanScan::add_block(size_t component, std::shared_ptr<const HuffmanTable> dc,
                            std::shared_ptr<const HuffmanTable> ac) {
  codes_.push_back({component, std::move(dc), std::move(ac)});
}

HuffmanScan::Outcome HuffmanScan::next(Block* const* blocks) {
  Bits bits(bytes_.get(), bits_read_);
  for (const auto& [component, dc, ac] : codes_) {
    last_dc_[component] += bits.take_value(bits.whole(dc->short_symbol(bits.coming), *dc));
    if (blocks) {
      Block& block = **blocks++;
      block[0] = last_dc_[component];
      bits.read_ac(*ac, block);
    } else {
      bits.skip_ac(*ac);
    }
  }
  bits_read_ = 8 * (bits.next - bytes_.get()) - bits.count;
  return bits_read_ > 8 * size_ ? kEndsEarly : bits.has_bad_code ? kBadCode : kIntact;
}

}  // namespace fastread::image
