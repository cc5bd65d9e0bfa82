#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>

#include "codec/decoders.h"
#include "codec/libraries.h"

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
  // On the heap: all our thread-local bytes come from the little that the loader has to spare.
  thread_local const auto inflater = std::make_unique<Inflater>();
  zng_stream& stream = inflater->stream;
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

// The functions of libdeflate that we call. Its handle is opaque, so no header is needed.
struct Libdeflate {
  enum Result { kSuccess = 0, kInsufficientSpace = 3 };
  using Decompress = int(void* context, const void* in, size_t size, void* out, size_t capacity,
                         size_t* consumed, size_t* produced);

  void* (*alloc)();
  void (*free)(void* context);
  Decompress *deflate, *zlib, *gzip;
};

constinit std::atomic<const Libdeflate*> libdeflate = nullptr;  // never freed, nor unloaded

Inflated inflate(Input in, Output out, Wrapper wrapper) {
  const Libdeflate* library = libdeflate;
  if (!library) return inflate_with_zlib_ng(in, out, wrapper);
  thread_local std::unique_ptr<void, void (*)(void*)> context(nullptr, library->free);
  if (!context) context.reset(library->alloc());
  if (!context) throw std::bad_alloc();
  const auto decompress = wrapper == Wrapper::kZlib   ? library->zlib
                          : wrapper == Wrapper::kGzip ? library->gzip
                                                      : library->deflate;
  Inflated done;
  const int result = decompress(context.get(), in.data(), in.size(), out.data(), out.size(),
                                &done.consumed, &done.produced);
  if (result == Libdeflate::kInsufficientSpace) throw OutputTooSmall();
  if (result != Libdeflate::kSuccess) throw DecodeError(kDamaged);
  return done;
}

}  // namespace

bool load_libdeflate(const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    return (function = reinterpret_cast<Function*>(dlsym(library, name))) != nullptr;
  };
  Libdeflate found{};
  if (!library || !find(found.alloc, "libdeflate_alloc_decompressor") ||
      !find(found.free, "libdeflate_free_decompressor") ||
      !find(found.deflate, "libdeflate_deflate_decompress_ex") ||
      !find(found.zlib, "libdeflate_zlib_decompress_ex") ||
      !find(found.gzip, "libdeflate_gzip_decompress_ex")) {
    return false;
  }
  if (!libdeflate) libdeflate = new Libdeflate(found);
  return true;
}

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
