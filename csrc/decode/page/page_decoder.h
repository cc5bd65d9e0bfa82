// Decodes a whole page, and maps it.
//
// Ownership: a DecodedPage owns its body, and shares its map. Threads: any.
#pragma once

#include <memory>

#include "decode/page/page_map.h"

namespace fastread::page {

// What the footer says of all the pages of a column chunk.
struct ChunkFormat {
  ColumnType type;
  Compression compression;
  uint64_t rows, entries;
  uint64_t decoded_bytes;
};

struct DecodedPage {
  std::unique_ptr<std::byte[]> bytes;
  std::shared_ptr<const PageMap> map;

  Input body() const { return {bytes.get(), map->fields.body_bytes}; }
};

enum class PageRole {
  kData,
  kDictionary,
  kKeptDictionary,  // with a mark for every value
};

// `stored` starts with the header. Verifies the checksum, if there is one. `map` is the page's own
// from an earlier call, or null. Throws DecodeError, and for an absurd size before allocating it.
DecodedPage decode_page(Input stored, const ChunkFormat& chunk, PageRole role,
                        std::shared_ptr<const PageMap> map = nullptr);

}  // namespace fastread::page
