#include "decode/page/metadata.h"

#include "decode/page/thrift.h"

namespace fastread::page {
namespace {

void read_data_header(Thrift& in, Header& header) {
  in.fields([&](int64_t id) {
    if (id == 1) header.entries = in.size();
    if (id == 2) header.encoding = Encoding{in.size()};
    if (id == 3) header.definition_encoding = Encoding{in.size()};
    if (id == 4) header.repetition_encoding = Encoding{in.size()};
  });
}

void read_dictionary_header(Thrift& in, Header& header) {
  in.fields([&](int64_t id) {
    if (id == 1) header.entries = in.size();
    if (id == 2) header.encoding = Encoding{in.size()};
  });
}

void read_data_header_v2(Thrift& in, Header& header) {
  in.fields([&](int64_t id) {
    if (id == 1) header.entries = in.size();
    if (id == 4) header.encoding = Encoding{in.size()};
    if (id == 5) header.definition_bytes = in.size();
    if (id == 6) header.repetition_bytes = in.size();
    if (id == 7) header.is_compressed = in.boolean();
  });
}

void read_page_count(Thrift& in, ChunkMetadata& chunk) {
  Header counted;
  uint32_t count = 0;
  in.fields([&](int64_t id) {
    if (id == 1) counted.type = Header::Type{in.size()};
    if (id == 3) count = in.size();
  });
  if (counted.is_data()) chunk.data_pages = std::max<int64_t>(chunk.data_pages, 0) + count;
}

void read_size_statistics(Thrift& in, ChunkMetadata& chunk) {
  int64_t last = -1;
  in.fields([&](int64_t id) {
    if (id == 3) in.items([&](uint64_t) { chunk.null_leaves = std::exchange(last, in.integer()); });
  });
}

void read_column_metadata(Thrift& in, ChunkMetadata& chunk) {
  in.fields([&](int64_t id) {
    if (id == 2) in.items([&](uint64_t) { chunk.encodings |= 1LL << std::min(in.size(), 62u); });
    if (id == 4) chunk.compression = in.integer();
    if (id == 5) chunk.entries = in.integer();
    if (id == 6) chunk.decoded_bytes = in.integer();
    if (id == 7) chunk.stored_bytes = in.integer();
    if (id == 9) chunk.data_offset = in.integer();
    if (id == 11) chunk.dictionary_offset = in.integer();
    if (id == 12) {
      in.fields([&](int64_t statistic) {
        if (statistic == 3) chunk.nulls = in.integer();
      });
    }
    if (id == 13) in.items([&](uint64_t) { read_page_count(in, chunk); });
    if (id == 16) read_size_statistics(in, chunk);
  });
}

ChunkMetadata read_chunk(Thrift& in) {
  ChunkMetadata chunk;
  in.fields([&](int64_t id) {
    if (id == 1) chunk.has_file_path = true;
    if (id == 3) read_column_metadata(in, chunk);
    if (id == 4) chunk.index_offset = in.integer();
    if (id == 5) chunk.index_bytes = in.integer();
    if (id == 8) chunk.is_encrypted = true;
  });
  return chunk;
}

}  // namespace

Header parse_header(Input page) {
  Thrift in(page, "page header");
  Header header;
  std::optional<Header::Type> described;
  in.fields([&](int64_t id) {
    if (id == 1) header.type = Header::Type{in.size()};
    if (id == 2) header.decoded_bytes = in.size();
    if (id == 3) header.stored_bytes = in.size();
    if (id == 4) header.checksum = in.integer();
    if (id == 5) read_data_header(in, header), described = Header::kData;
    if (id == 7) read_dictionary_header(in, header), described = Header::kDictionary;
    if (id == 8) read_data_header_v2(in, header), described = Header::kDataV2;
  });
  const bool is_known = header.is_data() || header.type == Header::kDictionary;
  in.require(described ? described == header.type : !is_known);
  const uint32_t level_bytes = header.definition_bytes + header.repetition_bytes;
  in.require(level_bytes <= std::min(header.stored_bytes, header.decoded_bytes));
  header.bytes = page.size() - in.rest().size();
  return header;
}

std::vector<PageLocation> parse_offset_index(Input index) {
  Thrift in(index, "offset index");
  std::vector<PageLocation> pages;
  const auto read_location = [&](uint64_t) {
    PageLocation page{};
    in.fields([&](int64_t id) {
      if (id == 1) page.offset = in.integer();
      if (id == 2) page.bytes = in.size();
      if (id == 3) page.first_row = in.integer();
    });
    in.require(page.bytes > 0);
    pages.push_back(page);
  };
  in.fields([&](int64_t id) {
    if (id == 1) in.items(read_location);
  });
  return pages;
}

std::vector<ChunkMetadata> parse_chunks(Input footer, size_t columns) {
  Thrift in(footer, "footer");
  std::vector<ChunkMetadata> chunks;
  const auto read_row_group = [&](uint64_t) {
    const size_t first = chunks.size();
    int64_t rows = -1;
    in.fields([&](int64_t id) {
      if (id == 1) in.items([&](uint64_t) { chunks.push_back(read_chunk(in)); });
      if (id == 3) rows = in.integer();
    });
    in.require(rows >= 0 && chunks.size() - first == columns);
    for (ChunkMetadata& chunk : std::span(chunks).subspan(first)) chunk.rows = rows;
  };
  in.fields([&](int64_t id) {
    if (id == 4) in.items(read_row_group);
  });
  return chunks;
}

}  // namespace fastread::page
