#include "decode/page/page_decoder.h"

#include "codec/libraries.h"

namespace fastread::page {
namespace {

using codec::Cursor;

// Stored bytes from one mark to the next, at least. At 8 bytes a mark, that is 1.2% of them.
constexpr uint64_t kStoredBytesPerMark = 680;
// Writers differ in what they count in a chunk's size, so only a page above this is held to it.
constexpr uint64_t kOrdinaryPageBytes = 16 << 20;

// The most bytes that one stored byte can stand for.
uint64_t greatest_ratio(Compression compression) {
  switch (compression) {
    case Compression::kSnappy:
      return 22;
    case Compression::kLz4Raw:
      return 255;
    case Compression::kGzip:
      return 1032;
    case Compression::kZstd:
      return 32768;
    default:
      return 1;
  }
}

void check_header(const Header& header, const ChunkFormat& chunk, Compression compression,
                  PageRole role) {
  if (role == PageRole::kData ? !header.is_data() : header.type != Header::kDictionary) {
    throw DecodeError("the page is not of the type that belongs here");
  }
  if (header.decoded_bytes > header.stored_bytes * greatest_ratio(compression) ||
      header.decoded_bytes > std::max(chunk.decoded_bytes, kOrdinaryPageBytes)) {
    throw DecodeError("the page claims an absurd size: " + std::to_string(header.decoded_bytes) +
                      " bytes, from " + std::to_string(header.stored_bytes));
  }
  if (header.is_data() && header.entries > chunk.entries) {
    throw DecodeError("the page claims more values than its column chunk has");
  }
}

codec::SnappyIndex decompress(Compression compression, Input in, Output out) {
  size_t produced = in.size();
  switch (compression) {
    case Compression::kSnappy:
      return codec::decode_snappy(in, out);
    case Compression::kGzip:
      produced = codec::decode_gzip(in, out);
      break;
    case Compression::kZstd:
      produced = codec::decode_zstd(in, out);
      break;
    case Compression::kLz4Raw:
      produced = codec::decode_lz4(in, out);
      break;
    case Compression::kNone:
      std::ranges::copy(in, codec::claim(out, in.size()).begin());
  }
  if (produced != out.size()) throw DecodeError("the page is shorter than its header says");
  return {};
}

Input take_levels_v1(Cursor& body, uint8_t highest, Encoding encoding) {
  if (highest == 0) return {};
  if (encoding != Encoding::kRle) throw DecodeError("the page's levels are not encoded as RLE");
  return body.take(body.little_endian<uint32_t>());
}

std::vector<uint32_t> find_rows(Hybrid repetition, uint32_t entries, uint64_t most_rows) {
  std::vector<uint32_t> starts{0};
  uint32_t entry = 0;
  repetition.each(entries, [&](uint32_t level, uint64_t times) {
    if (level > 1 || (level == 0 && starts.size() - 1 + times > most_rows)) {
      throw DecodeError("the page's levels are damaged");
    }
    for (uint32_t i = 0; level == 0 && i < times; ++i) starts.push_back(entry + i);
    entry += times;
  });
  starts.push_back(entries);
  return starts;
}

// Marks the values, which are what is left of the body.
class Marker {
 public:
  Marker(PageMap& map, Input rest, uint32_t values, uint64_t spacing)
      : map_(map), rest_(rest, "page"), values_(values), spacing_(spacing) {}

  void mark(const ColumnType& type) {
    const Encoding encoding = map_.fields.encoding;
    const bool is_number = !type.is_byte_array() && !type.is_boolean;
    if (values_ == 0) {
      add(0, rest_.rest());
    } else if (encoding == Encoding::kDictionary && !type.is_boolean) {
      map_.fields.index_bits = rest_.little_endian<uint8_t>();
      mark_groups();
    } else if (encoding == Encoding::kRle && type.is_boolean) {
      map_.fields.index_bits = 1;
      rest_.skip(sizeof(uint32_t));
      mark_groups();
    } else if (encoding == Encoding::kPlain && type.is_byte_array()) {
      mark_byte_arrays();
    } else if (encoding == Encoding::kPlain ||
               (encoding == Encoding::kByteStreamSplit && is_number)) {
      add(0, rest_.rest());
      rest_.skip(type.is_boolean ? (values_ + 7) / 8 : uint64_t{values_} * type.value_bytes);
      add(values_, rest_.rest());
      require_end();
    } else {
      throw DecodeError("the page has an encoding that the footer does not list");
    }
  }

 private:
  uint32_t offset_of(Input rest) const { return map_.fields.body_bytes - rest.size(); }
  bool is_due(Input rest) const { return offset_of(rest) - map_.marks.back().offset >= spacing_; }
  void add(uint32_t value, Input rest) { map_.marks.push_back({value, offset_of(rest)}); }

  // A stream's length follows from the number of values, so a wrong one would mix up their bytes.
  void require_end() const {
    if (map_.fields.encoding == Encoding::kByteStreamSplit && !rest_.rest().empty()) {
      throw DecodeError("the page holds more values than its levels say");
    }
  }

  // A long value gets a mark on either side, and so can be read straight into a batch.
  void mark_byte_arrays() {
    for (uint32_t value = 0; value < values_; ++value) {
      const Input here = rest_.rest();
      const uint32_t bytes = rest_.little_endian<uint32_t>();
      if (value == 0 || is_due(here) || bytes >= 4 * spacing_) add(value, here);
      rest_.skip(bytes);
    }
    add(values_, rest_.rest());
  }

  void mark_groups() {
    Hybrid numbers(rest_.rest(), map_.fields.index_bits);
    for (uint64_t value = 0; value < values_; value += numbers.skip_group()) {
      if (map_.marks.empty() || is_due(numbers.rest())) add(value, numbers.rest());
    }
    add(values_, numbers.rest());
  }

  PageMap& map_;
  Cursor rest_;
  const uint32_t values_;
  const uint64_t spacing_;
};

// `levels` is what precedes the body in version 2.
void map_body(PageMap& map, const Header& header, Input levels, Input body,
              const ChunkFormat& chunk, PageRole role) {
  const ColumnType type = role == PageRole::kData ? chunk.type : chunk.type.of_dictionary();
  Cursor rest(body, "page");
  Input repetition = levels.first(header.repetition_bytes);
  Input definition = levels.subspan(header.repetition_bytes);
  if (header.type == Header::kData) {
    repetition = take_levels_v1(rest, type.max_repetition, header.repetition_encoding);
    definition = take_levels_v1(rest, type.max_definition, header.definition_encoding);
  }
  if (type.is_list()) {
    map.row_starts = find_rows(levels_in(repetition, 1), header.entries, chunk.rows);
  }
  uint32_t values = header.entries;
  if (const uint8_t highest = type.max_definition) {
    values = levels_in(definition, highest).count_highest(header.entries, highest);
  }
  if (values < header.entries) map.definition_levels.assign(definition.begin(), definition.end());

  if (header.encoding == Encoding::kPlainDictionary) {
    map.fields.encoding = role == PageRole::kData ? Encoding::kDictionary : Encoding::kPlain;
  }
  if (role != PageRole::kData && map.fields.encoding != Encoding::kPlain) {
    throw DecodeError("the dictionary is not encoded as PLAIN");
  }
  const uint64_t spacing = kStoredBytesPerMark * body.size() / (header.stored_bytes + 1);
  Marker(map, rest.rest(), values, role == PageRole::kKeptDictionary ? 0 : spacing).mark(type);
}

}  // namespace

DecodedPage decode_page(Input stored, const ChunkFormat& chunk, PageRole role,
                        std::shared_ptr<const PageMap> map) {
  const Header header = parse_header(stored);
  const Compression compression = header.is_compressed ? chunk.compression : Compression::kNone;
  check_header(header, chunk, compression, role);
  const Input content = Cursor(stored, "page").skip(header.bytes).take(header.stored_bytes);
  if (header.checksum && zng_crc32(0, content.data(), content.size()) != header.checksum) {
    throw DecodeError("the page fails its checksum");
  }

  const uint32_t level_bytes = header.repetition_bytes + header.definition_bytes;
  const uint32_t body_bytes = header.decoded_bytes - level_bytes;
  auto bytes = std::make_unique_for_overwrite<std::byte[]>(body_bytes);
  const Output body(bytes.get(), body_bytes);
  PageMap made;
  if (!body.empty()) made.snappy = decompress(compression, content.subspan(level_bytes), body);
  if (!map) {
    made.fields = {.entries = header.entries,
                   .encoding = header.encoding,
                   .index_bits = 0,
                   .body_bytes = body_bytes,
                   .stored_at = header.bytes + level_bytes,
                   .is_compressed = compression != Compression::kNone};
    map_body(made, header, content.first(level_bytes), body, chunk, role);
    map = std::make_shared<PageMap>(std::move(made));
  }
  if (map->fields.body_bytes != body_bytes) throw DecodeError("the page has changed");
  return {std::move(bytes), std::move(map)};
}

}  // namespace fastread::page
