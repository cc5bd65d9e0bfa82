// A contiguous Blosc2 frame: a msgpack header with named metalayers, the Blosc chunks, and one
// more chunk that lists their offsets.
//
// Blosc's own frame reader trusts the header for its allocations, its threads and its plugins, and
// builds two contexts for each frame. So the frame is parsed here, and Blosc gets single chunks.
#include <b2nd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <string_view>

#include "codec/cursor.h"
#include "codec/decoders.h"
#include "codec/scratch.h"

namespace fastread::codec {
namespace {

constexpr const char* kFormat = "Blosc2 frame";
constexpr std::string_view kMagic("b2frame\0", 8);

// Where the header's fields start, past their msgpack type bytes.
constexpr size_t kMagicAt = 0x02;
constexpr size_t kHeaderBytesAt = 0x0b;
constexpr size_t kDecodedBytesAt = 0x1e;
constexpr size_t kStoredBytesAt = 0x27;
constexpr size_t kElementBytesAt = 0x30;
constexpr size_t kMetalayerCountAt = 0x5c;

// Padding an array to whole blocks at most doubles each axis, and seldom more than a few of them.
// A header that claims more than these allow is taken to be damaged.
constexpr size_t kMaxPaddedAxes = 6;
constexpr uint64_t kPaddingSlackBytes = uint64_t{16} << 20;

void require(bool condition) {
  if (!condition) throw DecodeError("the Blosc2 frame is damaged");
}

std::string_view as_text(Input bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Frame {
 public:
  explicit Frame(Input bytes) : bytes_(bytes) {
    require(as_text(at(kMagicAt).take(kMagic.size())) == kMagic);
    Cursor body = at(at(kHeaderBytesAt).big_endian<uint32_t>());
    chunks_ = body.take(at(kStoredBytesAt).big_endian<uint64_t>());
    index_ = body.rest();
  }

  uint64_t decoded_bytes() const { return at(kDecodedBytesAt).big_endian<uint64_t>(); }
  uint32_t element_bytes() const { return at(kElementBytesAt).big_endian<uint32_t>(); }

  // The metalayer that makes the frame an array, under its name or its former one; else nothing.
  Input array_metalayer() const {
    Cursor names = at(kMetalayerCountAt);
    for (auto count = names.big_endian<uint16_t>(); count > 0; --count) {
      const std::string_view name = as_text(names.take(names.big_endian<uint8_t>() & 0x1f));
      const uint32_t offset = names.skip(1).big_endian<uint32_t>();
      if (name != "b2nd" && name != "caterva") continue;
      Cursor content = at(offset).skip(1);
      const Input layer = content.take(content.big_endian<uint32_t>());
      require(!layer.empty());
      return layer;
    }
    return {};
  }

  // Fills `offsets` with the place of every chunk.
  void read_index(Output offsets) const { fill(index_, offsets); }

  void read_chunk(int64_t offset, Output out) const {
    if (offset >= 0) return fill(Cursor(chunks_, kFormat).skip(offset).rest(), out);
    // A chunk of one value is not stored: the top byte of its offset says which value.
    const int special = offset >> 56 & BLOSC2_SPECIAL_MASK;
    if (special == BLOSC2_SPECIAL_NAN) {
      return element_bytes() == sizeof(float) ? fill_nan<float>(out) : fill_nan<double>(out);
    }
    require(special == BLOSC2_SPECIAL_ZERO || special == BLOSC2_SPECIAL_UNINIT);
    std::ranges::fill(out, std::byte{0});
  }

 private:
  Cursor at(uint64_t offset) const { return Cursor(bytes_, kFormat).skip(offset); }

  static void fill(Input chunk, Output out) { require(decode_blosc(chunk, out) == out.size()); }

  template <typename T>
  void fill_nan(Output out) const {
    require(element_bytes() == sizeof(T) && out.size() % sizeof(T) == 0);
    const T nan = std::numeric_limits<T>::quiet_NaN();
    for (size_t i = 0; i < out.size(); i += sizeof nan) std::memcpy(&out[i], &nan, sizeof nan);
  }

  Input bytes_, chunks_, index_;
};

// Axes past an array's rank are 1.
using Extent = std::array<int64_t, B2ND_MAX_DIM>;

uint64_t volume(const Extent& extent, uint64_t unit = 1) {
  for (const int64_t length : extent) require(!__builtin_mul_overflow(unit, length, &unit));
  return unit;
}

// How many tiles cover `whole` along each axis.
Extent grid(Extent whole, const Extent& tile) {
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    whole[axis] = (whole[axis] - 1) / tile[axis] + 1;
  }
  return whole;
}

// Moves `corner` to the next tile of `whole`, in C order.
void advance(Extent& corner, const Extent& whole, const Extent& tile, size_t rank) {
  for (size_t axis = rank; axis-- > 0;) {
    corner[axis] += tile[axis];
    if (corner[axis] < whole[axis]) return;
    corner[axis] = 0;
  }
}

// A b2nd array is cut into chunks and those into blocks, each in C order and padded to full size.
struct Array {
  size_t rank, element_bytes;
  Extent shape, chunk, block;

  Array(Input metalayer, size_t element_size) : element_bytes(element_size) {
    Cursor cursor(metalayer, kFormat);
    rank = cursor.skip(2).big_endian<uint8_t>();
    require(rank <= B2ND_MAX_DIM && element_bytes > 0 && element_bytes <= INT32_MAX);
    shape = read_extent<uint64_t>(cursor);
    chunk = read_extent<uint32_t>(cursor);
    block = read_extent<uint32_t>(cursor);
  }

  template <typename T>
  Extent read_extent(Cursor& cursor) const {
    Extent extent;
    extent.fill(1);
    cursor.skip(1);
    for (size_t axis = 0; axis < rank; ++axis) {
      extent[axis] = static_cast<int64_t>(cursor.skip(1).big_endian<T>());
      require(extent[axis] > 0);
    }
    return extent;
  }

  // Whether one block after another is the whole array in C order.
  bool is_stored_in_order() const {
    size_t axis = 0;
    while (axis + 1 < rank && block[axis] == 1) ++axis;
    return chunk == shape && shape[axis] % block[axis] == 0 &&
           std::equal(block.begin() + axis + 1, block.end(), shape.begin() + axis + 1);
  }

  // Copies the blocks of the chunk at `chunk_corner` to their places, without their padding.
  void scatter(Input blocks, const Extent& chunk_corner, Output out) const {
    const size_t block_bytes = volume(block, element_bytes);
    const Extent origin{};
    Extent block_corner{}, corner{}, size{};
    for (size_t start = 0; start < blocks.size(); start += block_bytes) {
      bool is_inside = true;
      for (size_t axis = 0; axis < rank; ++axis) {
        corner[axis] = chunk_corner[axis] + block_corner[axis];
        size[axis] =
            std::min({block[axis], chunk[axis] - block_corner[axis], shape[axis] - corner[axis]});
        is_inside &= size[axis] > 0;
      }
      if (is_inside) {
        b2nd_copy_buffer2(rank, element_bytes, &blocks[start], block.data(), origin.data(),
                          size.data(), out.data(), shape.data(), corner.data());
      }
      advance(block_corner, chunk, block, rank);
    }
  }
};

size_t decode_single_chunk(const Frame& frame, Output out) {
  int64_t offset;
  frame.read_index(std::as_writable_bytes(std::span(&offset, 1)));
  frame.read_chunk(offset, out);
  return out.size();
}

size_t decode_array(const Frame& frame, const Array& array, Output out) {
  out = claim(out, volume(array.shape, array.element_bytes));
  if (array.is_stored_in_order()) return decode_single_chunk(frame, out);

  const Extent chunks = grid(array.shape, array.chunk);
  const uint64_t padded_bytes =
      volume(grid(array.chunk, array.block), volume(array.block, array.element_bytes));
  require(padded_bytes <= INT32_MAX &&
          volume(chunks, padded_bytes) <=
              (out.size() << std::min(array.rank, kMaxPaddedAxes)) + kPaddingSlackBytes);

  Scratch index_scratch, chunk_scratch;
  const Output index = index_scratch.get(volume(chunks, sizeof(int64_t)));
  frame.read_index(index);
  const Output blocks = chunk_scratch.get(padded_bytes);
  Extent corner{};
  for (size_t entry = 0; entry < index.size(); entry += sizeof(int64_t)) {
    int64_t offset;
    std::memcpy(&offset, &index[entry], sizeof offset);
    frame.read_chunk(offset, blocks);
    array.scatter(blocks, corner, out);
    advance(corner, array.shape, array.chunk, array.rank);
  }
  return out.size();
}

}  // namespace

size_t decode_blosc2(Input in, Output out) {
  const Frame frame(in);
  const Input metalayer = frame.array_metalayer();
  if (metalayer.empty()) return decode_single_chunk(frame, claim(out, frame.decoded_bytes()));
  return decode_array(frame, Array(metalayer, frame.element_bytes()), out);
}

}  // namespace fastread::codec
