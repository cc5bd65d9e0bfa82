#include "codec/pipeline.h"

#include <blosc2.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "codec/decoders.h"
#include "codec/scratch.h"

namespace fastread {
namespace {

using namespace codec;

// The ids in the HDF Group's register of filters.
enum FilterId : uint32_t {
  kGzip = 1,
  kShuffle = 2,
  kFletcher32 = 3,
  kLzf = 32000,
  kBlosc = 32001,
  kLz4 = 32004,
  kBitshuffle = 32008,
  kZstd = 32015,
  kBlosc2 = 32026,
};

// A chunk's mask has one bit for each filter.
constexpr size_t kMaxFilters = 32;

// Between two compressors the size of the data is unknown. It is seldom much above the chunk's, so
// that is tried first. Blocks of a single byte inflate it five times, which sets the limit.
constexpr size_t kHeaderSlackBytes = 4096;
size_t likely_capacity(size_t size) { return size + size / 8 + kHeaderSlackBytes; }
size_t max_capacity(size_t size) { return 8 * size + kHeaderSlackBytes; }

// Writers leave out trailing parameters, whose defaults we can all decode as zero.
uint32_t parameter(const Filter& filter, size_t index) {
  return index < filter.parameters.size() ? filter.parameters[index] : 0;
}

size_t shuffle_element_bytes(const Filter& filter) { return parameter(filter, 0); }

Bitshuffle bitshuffle_options(const Filter& filter) {
  return {.element_bytes = parameter(filter, 2),
          .block_elements = parameter(filter, 3),
          .codec = BitshuffleCodec{parameter(filter, 4)}};
}

bool is_supported_bitshuffle(const Bitshuffle& options) {
  return options.element_bytes > 0 && options.block_elements % 8 == 0 &&
         (options.codec == BitshuffleCodec::kNone || options.codec == BitshuffleCodec::kLz4 ||
          options.codec == BitshuffleCodec::kZstd);
}

bool is_supported_blosc(const Filter& filter) {
  const uint32_t inner_filter = parameter(filter, 5), inner_codec = parameter(filter, 6);
  return inner_filter < BLOSC_LAST_FILTER &&
         (inner_codec == BLOSC_BLOSCLZ || inner_codec == BLOSC_LZ4 || inner_codec == BLOSC_LZ4HC ||
          inner_codec == BLOSC_ZLIB || inner_codec == BLOSC_ZSTD);
}

bool changes_nothing(const Filter& filter) {
  return filter.id == kShuffle && shuffle_element_bytes(filter) == 1;
}

bool compresses(const Filter& filter) {
  if (filter.id == kBitshuffle) return bitshuffle_options(filter).codec != BitshuffleCodec::kNone;
  return filter.id != kShuffle && filter.id != kFletcher32;
}

// Undoes any filter but fletcher32, which needs no output.
Input undo(const Filter& filter, Input in, Output out) {
  switch (filter.id) {
    case kGzip:
      return out.first(decode_gzip(in, out));
    case kShuffle:
      return out.first(unshuffle(in, out, shuffle_element_bytes(filter)));
    case kLzf:
      return out.first(decode_lzf(in, out));
    case kBlosc:
      return out.first(decode_blosc(in, out));
    case kLz4:
      return out.first(decode_lz4(in, out));
    case kBitshuffle:
      return out.first(decode_bitshuffle(in, out, bitshuffle_options(filter)));
    case kZstd:
      return out.first(decode_zstd(in, out));
    case kBlosc2:
      return out.first(decode_blosc2(in, out));
  }
  throw std::logic_error("a supported filter has no decoder");
}

// One filter that was applied to a chunk.
struct Stage {
  const Filter* filter;
  size_t size;    // of the data that the filter was given, had nothing compressed it
  bool is_exact;  // whether nothing had
};

Input undo_into_scratch(const Stage& stage, Input in, Scratch& scratch) {
  if (stage.is_exact) return undo(*stage.filter, in, scratch.get(stage.size));
  try {
    return undo(*stage.filter, in, scratch.get(likely_capacity(stage.size)));
  } catch (const OutputTooSmall&) {
    return undo(*stage.filter, in, scratch.get(max_capacity(stage.size)));
  }
}

}  // namespace

bool is_supported(const Filter& filter) {
  switch (filter.id) {
    case kGzip:
    case kFletcher32:
    case kLzf:
    case kLz4:
    case kZstd:
      return true;
    case kShuffle:
      return shuffle_element_bytes(filter) > 0;
    case kBitshuffle:
      return is_supported_bitshuffle(bitshuffle_options(filter));
    case kBlosc:
    case kBlosc2:
      return is_supported_blosc(filter);
    default:
      return false;
  }
}

Pipeline::Pipeline(std::vector<Filter> filters) : filters_(std::move(filters)) {
  if (filters_.size() > kMaxFilters) throw std::invalid_argument("HDF5 allows at most 32 filters");
  for (const Filter& filter : filters_) {
    if (!is_supported(filter)) {
      throw std::invalid_argument("can't decode HDF5 filter " + std::to_string(filter.id));
    }
  }
}

void Pipeline::decode(std::span<const std::byte> stored, uint32_t skipped,
                      std::span<std::byte> chunk) const {
  std::array<Stage, kMaxFilters> stages;
  size_t count = 0, size = chunk.size();
  bool is_exact = true;
  for (size_t i = 0; i < filters_.size(); ++i) {
    const Filter& filter = filters_[i];
    if (skipped >> i & 1 || changes_nothing(filter)) continue;
    stages[count++] = {&filter, size, is_exact};
    if (filter.id == kFletcher32) size += kFletcher32Bytes;
    if (compresses(filter)) is_exact = false;
  }

  std::array<Scratch, 2> scratch;
  size_t turn = 0;
  Input data = stored;
  while (count-- > 0) {
    const Stage& stage = stages[count];
    if (stage.filter->id == kFletcher32) {
      data = strip_fletcher32(data);
    } else if (count == 0) {
      data = undo(*stage.filter, data, chunk);
    } else {
      data = undo_into_scratch(stage, data, scratch[turn++ % scratch.size()]);
    }
  }
  if (data.size() != chunk.size()) {
    throw DecodeError("the chunk decodes to " + std::to_string(data.size()) +
                      " bytes, but its shape holds " + std::to_string(chunk.size()));
  }
  if (data.data() != chunk.data()) std::ranges::copy(data, chunk.data());
}

}  // namespace fastread
