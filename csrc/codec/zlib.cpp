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

}  // namespace

size_t decode_zlib_with_zlib_ng(Input in, Output out) {
  thread_local Inflater inflater;
  zng_stream& stream = inflater.stream;
  zng_inflateReset(&stream);
  stream.next_in = in.data();
  stream.next_out = out.data();
  for (;;) {  // One round, unless a side exceeds the 4 GiB that a call can take.
    const size_t progress = stream.total_in + stream.total_out;
    stream.avail_in = std::min<size_t>(in.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<size_t>(out.size() - stream.total_out, UINT32_MAX);
    const int32_t status = zng_inflate(&stream, Z_FINISH);
    if (status == Z_STREAM_END) return stream.total_out;
    if (status != Z_BUF_ERROR) throw DecodeError(kDamaged);
    if (stream.total_in + stream.total_out > progress) continue;
    if (stream.total_in < in.size()) throw OutputTooSmall();
    throw DecodeError(kDamaged);
  }
}

#ifdef HAVE_LIBDEFLATE

size_t decode_zlib(Input in, Output out) {
  thread_local std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
      context(nullptr, libdeflate_free_decompressor);
  if (!context) context.reset(libdeflate_alloc_decompressor());
  if (!context) throw std::bad_alloc();
  size_t consumed = 0, produced = 0;
  const libdeflate_result result = libdeflate_zlib_decompress_ex(
      context.get(), in.data(), in.size(), out.data(), out.size(), &consumed, &produced);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) throw OutputTooSmall();
  if (result != LIBDEFLATE_SUCCESS) throw DecodeError(kDamaged);
  return produced;
}

#else

size_t decode_zlib(Input in, Output out) { return decode_zlib_with_zlib_ng(in, out); }

#endif

}  // namespace fastread::codec
