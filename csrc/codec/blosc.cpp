// One Blosc chunk, of either generation. Its header is checked here first, because on its word
// Blosc would leave the output unwritten, or run a Python interpreter to look for a plugin.
#include <blosc2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "codec/cursor.h"
#include "codec/decoders.h"
#include "codec/scratch.h"

namespace fastread::codec {
namespace {

// Both shuffle flags at once announce the longer header of Blosc 2.
constexpr uint8_t kExtendedFlags = BLOSC_DOSHUFFLE | BLOSC_DOBITSHUFFLE;
constexpr uint8_t kUnsplitFlag = 0x10;
constexpr uint8_t kLazyFlag = 0x08;
// A context holds four buffers of the size of a block.
constexpr size_t kMaxKeptBlockBytes = kMaxKeptBytes / 4;

struct Header {
  uint8_t version, codec_version, flags, element_bytes;
  uint32_t decoded_bytes, block_bytes, stored_bytes;
  // The rest stays zero for Blosc 1.
  std::array<uint8_t, BLOSC2_MAX_FILTERS> filters;
  uint8_t plugin_codec, codec_meta;
  std::array<uint8_t, BLOSC2_MAX_FILTERS> filters_meta;
  uint8_t block_flags, blosc2_flags;

  int codec() const { return flags >> 5; }
  int special_value() const { return blosc2_flags >> 4 & BLOSC2_SPECIAL_MASK; }
};
static_assert(sizeof(Header) == BLOSC_EXTENDED_HEADER_LENGTH);

Header read_header(Input in) {
  Header header{};
  const auto read = [&](size_t size) {
    std::memcpy(&header, Cursor(in, "Blosc header").take(size).data(), size);
  };
  read(BLOSC_MIN_HEADER_LENGTH);
  if ((header.flags & kExtendedFlags) == kExtendedFlags) read(sizeof header);
  if (header.stored_bytes > in.size()) throw DecodeError("the Blosc stream is cut short");
  if (header.stored_bytes < BLOSC_MIN_HEADER_LENGTH || header.stored_bytes > INT32_MAX ||
      header.decoded_bytes > INT32_MAX || header.blosc2_flags & (kLazyFlag | BLOSC2_INSTR_CODEC)) {
    throw DecodeError("the Blosc header is damaged");
  }
  const bool is_encoded = !(header.flags & BLOSC_MEMCPYED) && !header.special_value();
  const bool needs_plugin = header.codec() == BLOSC_UDCODEC_FORMAT ||
                            std::ranges::max(header.filters) >= BLOSC_LAST_FILTER;
  if (is_encoded && needs_plugin) {
    throw DecodeError("the Blosc header is damaged, or names a plugin that fastread lacks");
  }
  return header;
}

// Before 1.11 there was no flag for blocks that are not split by byte: the sizes implied it. Blosc
// 1 still applies that rule, but Blosc 2 goes by the flag alone.
bool lacks_unsplit_flag(const Header& header) {
  constexpr uint32_t kMaxStreams = 16, kMinStreamBytes = 128;
  return header.version <= BLOSC1_VERSION_FORMAT && !(header.flags & kUnsplitFlag) &&
         (header.element_bytes > kMaxStreams ||
          header.block_bytes < kMinStreamBytes * header.element_bytes);
}

void do_jobs_in_turn(void*, void (*job)(void*), int count, size_t job_bytes, void* jobs) {
  for (int i = 0; i < count; ++i) job(static_cast<std::byte*>(jobs) + i * job_bytes);
}

// Runs when the library is loaded, before any thread can decode or fork.
[[gnu::constructor]] void initialise_blosc() {
  blosc2_init();
  // BLOSC_NTHREADS overrides what a context asks for; with this callback it starts no threads.
  blosc2_set_threads_callback(do_jobs_in_turn, nullptr);
  // The first shuffle picks the kernels for this CPU, without a lock.
  std::array<std::byte, 2> in{}, out;
  blosc2_unshuffle(in.size(), in.size(), in.data(), out.data());
}

}  // namespace

size_t decode_blosc(Input in, Output out) {
  const Header header = read_header(in);
  out = claim(out, header.decoded_bytes);
  // Blosc caps the block size at the decoded size, except when that is zero.
  if (out.empty()) return 0;
  if (header.special_value() == BLOSC2_SPECIAL_UNINIT) std::ranges::fill(out, std::byte{0});

  Scratch flagged;
  if (lacks_unsplit_flag(header)) {
    const Output copy = flagged.get(header.stored_bytes);
    std::memcpy(copy.data(), in.data(), copy.size());
    copy[BLOSC2_CHUNK_FLAGS] |= std::byte{kUnsplitFlag};
    in = copy;
  }

  thread_local std::unique_ptr<blosc2_context, decltype(&blosc2_free_ctx)> context(nullptr,
                                                                                   blosc2_free_ctx);
  if (!context) context.reset(blosc2_create_dctx(BLOSC2_DPARAMS_DEFAULTS));
  if (!context) throw std::bad_alloc();
  const int result =
      blosc2_decompress_ctx(context.get(), in.data(), header.stored_bytes, out.data(), out.size());
  const bool failed = result != std::ssize(out);
  // With blosc2_flags or block_flags, a chunk may leave a dictionary or a block table behind.
  if (failed || header.block_bytes > kMaxKeptBlockBytes || header.block_flags ||
      header.blosc2_flags & BLOSC2_USEDICT) {
    context.reset();
  }
  if (result == BLOSC2_ERROR_CODEC_SUPPORT) {
    throw DecodeError("the Blosc header is damaged, or names a codec that fastread lacks");
  }
  if (failed) throw DecodeError("the Blosc stream is damaged");
  return out.size();
}

}  // namespace fastread::codec
