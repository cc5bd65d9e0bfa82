#include "engine/arrow_gather.h"

#include "codec/decoders.h"
#include "store/process.h"

namespace fastread::arrow {
namespace {

constexpr size_t kSizeBytes = sizeof(uint64_t);
// In place of its size, for a buffer that was not worth compressing.
constexpr uint64_t kStoredAsIs = -1;

// A byte of LZ4 adds at most 255 to a match, and four of zstd repeat one byte 128 KiB times.
uint64_t most_bytes_in(const StoredBuffer& buffer) {
  return buffer.size * (buffer.codec == StoredBuffer::kZstd       ? 32 << 10
                        : buffer.codec == StoredBuffer::kLz4Frame ? 255
                                                                  : 1);
}

uint64_t size_at(const std::byte* start) {
  uint64_t size;
  std::memcpy(&size, start, sizeof size);
  return size;
}

}  // namespace

void Gather::add(const StoredBuffer& buffer, uint64_t offset, uint64_t bytes, uint64_t target) {
  if (!bytes) return;
  const uint64_t most = most_bytes_in(buffer);
  if (bytes > most || offset > most - bytes)
    throw column_.damage("a row runs past its buffer", buffer);
  if (buffer.codec != StoredBuffer::kNone) {
    return compressed_[&buffer].push_back({offset, bytes, target});
  }
  for (uint64_t done = 0; done < bytes; done += kMaxRunBytes) {
    runs_.push_back({buffer.offset + offset + done, target + done, uint32_t(buffer.blob),
                     uint32_t(std::min<uint64_t>(bytes - done, kMaxRunBytes))});
  }
}

Task Gather::copy_to(std::byte* out) {
  co_await request_.fetch().copy(std::move(runs_), out);
  if (compressed_.empty()) co_return;

  ChunkCache& cache = request_.runtime().cache;
  std::vector<const Compressed::value_type*> missing;
  std::vector<Extent> extents;
  for (const auto& wanted : compressed_) {
    const StoredBuffer& buffer = *wanted.first;
    const Extent extent{buffer.offset, buffer.size, uint32_t(buffer.blob),
                        uint32_t(missing.size())};
    const ChunkCache::Key key = key_of(buffer);
    ChunkCache::Chunk decoded;
    cache.find({&key, 1}, {&decoded, 1});
    if (decoded) {
      ++request_.counters().cache_hits;
      request_.fetch().depend_on(extent);
      place(wanted, decoded.get(), out);
    } else {
      missing.push_back(&wanted);
      extents.push_back(extent);
    }
  }
  const auto use = [&](const Fetched& stored) {
    const auto& wanted = *missing[stored.extent.tag];
    const auto decoded = decode(*wanted.first, stored.bytes);
    cache.insert(key_of(*wanted.first), decoded, size_at(decoded.get()));
    place(wanted, decoded.get(), out);
  };
  const FetchOptions options{.verify_first = cache.budget() > 0};
  co_await request_.fetch().read(std::move(extents), use, options);
}

// The column never moves its descriptions, so an address names a buffer.
ChunkCache::Key Gather::key_of(const StoredBuffer& buffer) const {
  return {column_.id, reinterpret_cast<uintptr_t>(&buffer)};
}

// The result starts with its size, too.
ChunkCache::Chunk Gather::decode(const StoredBuffer& buffer, codec::Input stored) const {
  if (stored.size() < kSizeBytes) throw column_.damage("a compressed buffer is cut short", buffer);
  const codec::Input body = stored.subspan(kSizeBytes);
  const bool is_as_is = size_at(stored.data()) == kStoredAsIs;
  const uint64_t size = is_as_is ? body.size() : size_at(stored.data());
  if (size > most_bytes_in(buffer)) throw column_.damage("a buffer claims an absurd size", buffer);
  if (size > memory_limit()) throw std::bad_alloc();

  const int64_t started = now_ns();
  const auto decoded = std::make_shared_for_overwrite<std::byte[]>(kSizeBytes + size);
  const codec::Output out(decoded.get() + kSizeBytes, size);
  std::memcpy(decoded.get(), &size, kSizeBytes);
  try {
    const auto undo =
        buffer.codec == StoredBuffer::kZstd ? codec::decode_zstd : codec::decode_lz4_frame;
    if (is_as_is) {
      std::ranges::copy(body, out.begin());
    } else if (undo(body, out) != size) {
      throw DecodeError("a buffer decodes to fewer bytes than it claims");
    }
  } catch (const DecodeError& cause) {
    throw column_.damage(cause.what(), buffer);
  }
  Counters& counters = request_.counters();
  counters.decode_ns += now_ns() - started;
  ++counters.cache_misses;
  ++counters.chunks_decoded;
  return decoded;
}

void Gather::place(const Compressed::value_type& wanted, const std::byte* decoded,
                   std::byte* out) const {
  for (const Piece& piece : wanted.second) {
    if (piece.offset + piece.bytes > size_at(decoded)) {
      throw column_.damage("a row runs past its buffer", *wanted.first);
    }
    std::memcpy(out + piece.target, decoded + kSizeBytes + piece.offset, piece.bytes);
  }
}

}  // namespace fastread::arrow
