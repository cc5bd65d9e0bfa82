// What Parquet's metadata says of pages. The numbers are those of parquet.thrift.
//
// Pure functions, which throw DecodeError, and plain values; any thread may use them.
#pragma once

#include <optional>
#include <vector>

#include "codec/decoders.h"

namespace fastread::page {

using codec::Input;
using codec::Output;

enum class Compression { kNone = 0, kSnappy = 1, kGzip = 2, kZstd = 6, kLz4Raw = 7 };

enum class Encoding : uint32_t {
  kPlain = 0,
  kPlainDictionary = 2,
  kRle = 3,
  kDictionary = 8,
  kByteStreamSplit = 9,
};

struct Header {
  enum Type : uint32_t { kData = 0, kDictionary = 2, kDataV2 = 3 };

  Type type{};
  uint32_t bytes = 0;  // of the header itself
  uint32_t stored_bytes = 0, decoded_bytes = 0;
  std::optional<uint32_t> checksum;
  // Values and nulls. An empty list counts too.
  uint32_t entries = 0;
  Encoding encoding{};
  // Version 1 compresses the levels with the values, and states their lengths there.
  Encoding definition_encoding = Encoding::kRle, repetition_encoding = Encoding::kRle;
  // Version 2 puts them first, as they are.
  uint32_t definition_bytes = 0, repetition_bytes = 0;
  bool is_compressed = true;

  bool is_data() const { return type == kData || type == kDataV2; }
};

// `page` may go on past the header. Throws codec::CutShort if it ends before.
Header parse_header(Input page);

struct PageLocation {
  uint64_t offset;
  uint32_t bytes;  // with the header
  uint64_t first_row;
};

std::vector<PageLocation> parse_offset_index(Input index);

// One column of one row group, as the footer has it: pyarrow shows neither the offset index nor the
// counts of pages and levels. It is CHUNK in footer.py. What the footer leaves out is -1.
struct ChunkMetadata {
  int64_t rows = -1, entries = -1;
  int64_t nulls = -1;  // counting null and empty lists
  // The entries that are defined but for their last level.
  int64_t null_leaves = -1;
  int64_t compression = -1;
  int64_t encodings = 0;  // a bit for each
  int64_t data_pages = -1;
  int64_t dictionary_offset = -1, data_offset = -1;
  int64_t stored_bytes = -1, decoded_bytes = -1;
  int64_t index_offset = -1, index_bytes = -1;
  int64_t has_file_path = 0, is_encrypted = 0;
};

// The chunks of each row group in turn.
std::vector<ChunkMetadata> parse_chunks(Input footer, size_t columns);

}  // namespace fastread::page
