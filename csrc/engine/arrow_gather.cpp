#include "engine/arrow_gather.h"

#include "codec/decoders.h"
#include "engine/cached_units.h"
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
  if (bytes > most || offset > most - bytes) {
    throw column_.damage("a row runs past its buffer", buffer);
  }
  if (buffer.codec != StoredBuffer::kNone) {
    return compressed_[&buffer].push_back({offset, bytes, target});
  }
  add_runs(runs_, buffer.blob, buffer.offset + offset, target, bytes);
}

Task Gather::copy_to(std::byte* out) {
  co_await request_.fetch().copy(std::move(runs_), out);
  if (compressed_.empty()) co_return;

  ChunkCache& cache = request_.runtime().cache;
  std::vector<const Compressed::value_type*> wanted;
  std::vector<CachedUnit> units;
  uint64_t bytes = 0;
  for (const auto& each : compressed_) {
    const auto& [buffer, pieces] = each;
    wanted.push_back(&each);
    // The column never moves its descriptions, so an address names a buffer.
    units.push_back({{column_.id, reinterpret_cast<uintptr_t>(buffer)},
                     {buffer->offset, buffer->size, uint32_t(buffer->blob)}});
    request_.fetch().depend_on(units.back().extent);
    for (const Piece& piece : pieces) bytes += piece.bytes;
  }
  const auto use = [&](size_t i, const std::byte* decoded) { place(*wanted[i], decoded, out); };
  const auto decode_and_use = [&](size_t i, codec::Input stored) {
    const auto decoded = decode(*wanted[i]->first, stored);
    cache.insert(units[i].key, decoded, size_at(decoded.get()));
    use(i, decoded.get());
  };
  co_await each_unit(request_, cache, units, bytes, use, decode_and_use);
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
  request_.counters().decode_ns += now_ns() - started;
  ++request_.counters().chunks_decoded;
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
