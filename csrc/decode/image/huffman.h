// Turns the Huffman codes of a baseline JPEG's one scan into coefficients.
//
// A crop still has to pass over every code before it and beside it, which took half of libjpeg's
// time. This has no branch within a code, and passes over unwanted blocks two codes at a time.
//
// Ownership: it copies what it is given. Threads: one at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace fastread::image {

class HuffmanTable {
 public:
  static constexpr int kLongestCode = 16;
  enum Kind { kDc, kAc };

  // A code, with the bits of the value that follows it.
  struct Symbol {
    uint8_t bits = 0;     // in all; 0 if there is no such code
    uint8_t advance = 0;  // in coefficients; 64 or more ends the block
    uint16_t value_mask = 0;
  };

  // As the file has them: how many codes there are of each length, and what each stands for. They
  // must be a valid code, and a DC table's values at most 15, as libjpeg checks.
  HuffmanTable(Kind kind, std::span<const uint8_t, kLongestCode> counts,
               std::span<const uint8_t, 256> values);

  // These take the coming bits, from the highest down. They give no symbol for a long code.
  Symbol short_symbol(uint64_t bits) const { return symbols_[bits >> (64 - kLookupBits)]; }
  // Two as one, without their values, if the first does not end the block and both are short.
  Symbol short_pair(uint64_t bits) const { return pairs_[bits >> (64 - kLookupBits)]; }
  Symbol long_symbol(uint64_t bits) const;

 private:
  static constexpr int kLookupBits = 11;

  std::array<Symbol, 1 << kLookupBits> symbols_, pairs_;
  // The codes of one length count up from `first`, and their symbols from `place`.
  struct Codes {
    uint32_t first, count, place;
  };
  std::array<Codes, kLongestCode + 1> codes_;
  std::array<Symbol, 256> in_order_;
};

class HuffmanScan {
 public:
  using Block = int16_t[64];
  enum Outcome { kIntact, kBadCode, kEndsEarly };

  // `rest` is the file from the scan's first byte on. Null unless the scan runs up to the end of
  // the image, with no other marker in it.
  static std::unique_ptr<HuffmanScan> of(std::span<const uint8_t> rest);

  // Adds a block to the MCU, the unit that the scan repeats. It may have ten, of four components.
  void add_block(size_t component, std::shared_ptr<const HuffmanTable> dc,
                 std::shared_ptr<const HuffmanTable> ac);

  // Decodes the next MCU into `blocks`, which are zeroed, or passes over it if that is null. Only
  // after kIntact may it be called again.
  Outcome next(Block* const* blocks);

 private:
  struct Bits;
  struct BlockCode {
    size_t component;
    std::shared_ptr<const HuffmanTable> dc, ac;
  };

  std::unique_ptr<uint8_t[]> bytes_;  // without their stuffing, and padded
  size_t size_ = 0;
  size_t bits_read_ = 0;
  std::vector<BlockCode> codes_;
  std::array<int16_t, 4> last_dc_{};
};

}  // namespace fastread::image
