#include <algorithm>
#include <memory>
#include <new>

#include "codec/decoders.h"
#include "codec/libraries.h"

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

namespace fastread::codec {
namespace {

constexpr const char* kDamaged = "the gzip stream is damaged";

struct Inflater {
  zng_stream stream{};

  Inflater() {
    if (zng_inflateInit_(&stream, zlibng_version(), sizeof stream) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { zng_inflateEnd(&stream); }
};

// The values are the window bits by which zlib is told each.
enum class Wrapper { kNone = -15, kZlib = 15, kGzip = 31 };

struct Inflated {
  size_t consumed = 0;
  size_t produced = 0;
};

Inflated inflate_with_zlib_ng(Input in, Output out, Wrapper wrapper) {
  thread_local Inflater inflater;
  zng_stream& stream = inflater.stream;
  zng_inflateReset2(&stream, static_cast<int32_t>(wrapper));
  stream.next_in = in.data();
  stream.next_out = out.data();
  for (;;) {  // One round, unless a side exceeds the 4 GiB that a call can take.
    const size_t progress = stream.total_in + stream.total_out;
    stream.avail_in = std::min<size_t>(in.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<size_t>(out.size() - stream.total_out, UINT32_MAX);
    const int32_t status = zng_inflate(&stream, Z_FINISH);
    if (status == Z_STREAM_END) return {stream.total_in, stream.total_out};
    if (status != Z_BUF_ERROR) throw DecodeError(kDamaged);
    if (stream.total_in + stream.total_out > progress) continue;
    if (stream.total_in < in.size()) throw OutputTooSmall();
    throw DecodeError(kDamaged);
  }
}

#ifdef HAVE_LIBDEFLATE

Inflated inflate(Input in, Output out, Wrapper wrapper) {
  thread_local std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
      context(nullptr, libdeflate_free_decompressor);
  if (!context) context.reset(libdeflate_alloc_decompressor());
  if (!context) throw std::bad_alloc();
  const auto decompress = wrapper == Wrapper::kZlib   ? libdeflate_zlib_decompress_ex
                          : wrapper == Wrapper::kGzip ? libdeflate_gzip_decompress_ex
                                                      : libdeflate_deflate_decompress_ex;
  Inflated done;
  const libdeflate_result result = decompress(context.get(), in.data(), in.size(), out.data(),
                                              out.size(), &done.consumed, &done.produced);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) throw OutputTooSmall();
  if (result != LIBDEFLATE_SUCCESS) throw DecodeError(kDamaged);
  return done;
}

#else

constexpr auto inflate = inflate_with_zlib_ng;

#endif

}  // namespace

size_t decode_zlib_with_zlib_ng(Input in, Output out) {
  return inflate_with_zlib_ng(in, out, Wrapper::kZlib).produced;
}

size_t decode_zlib(Input in, Output out) { return inflate(in, out, Wrapper::kZlib).produced; }

size_t decode_deflate(Input in, Output out) { return inflate(in, out, Wrapper::kNone).produced; }

size_t decode_gzip(Input in, Output out) {
  size_t size = 0;
  do {
    const Inflated member = inflate(in, out.subspan(size), Wrapper::kGzip);
    size += member.produced;
    in = in.subspan(member.consumed);
    while (!in.empty() && in[0] == std::byte{0}) in = in.subspan(1);  // padding, as gzip allows
  } while (!in.empty());
  return size;
}

}  // namespace fastread::codec
