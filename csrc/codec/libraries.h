// The parts of zstd, LZ4 and zlib-ng that we call. They come inside Blosc's static archive, which
// ships no headers for them; the version of that archive is pinned.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct ZSTD_DCtx;
ZSTD_DCtx* ZSTD_createDCtx();
size_t ZSTD_freeDCtx(ZSTD_DCtx* context);
size_t ZSTD_decompressDCtx(ZSTD_DCtx* context, void* out, size_t capacity, const void* in,
                           size_t size);
unsigned ZSTD_isError(size_t result);
int ZSTD_getErrorCode(size_t result);
const char* ZSTD_getErrorName(size_t result);
constexpr int ZSTD_error_dstSize_tooSmall = 70;

int LZ4_decompress_safe(const void* in, void* out, int size, int capacity);
int LZ4_decompress_safe_usingDict(const void* in, void* out, int size, int capacity,
                                  const void* dictionary, int dictionary_size);

struct zng_stream {
  const void* next_in;
  uint32_t avail_in;
  size_t total_in;
  void* next_out;
  uint32_t avail_out;
  size_t total_out;
  const char* msg;
  void* state;
  void* zalloc;
  void* zfree;
  void* opaque;
  int data_type;
  uint32_t adler;
  unsigned long reserved;
};
uint32_t zng_crc32_z(uint32_t crc, const void* bytes, size_t size);
const char* zlibng_version();
// Fails unless `stream_bytes` is the size of the library's own zng_stream.
int32_t zng_inflateInit_(zng_stream* stream, const char* version, int32_t stream_bytes);
int32_t zng_inflateReset2(zng_stream* stream, int32_t window_bits);
int32_t zng_inflate(zng_stream* stream, int32_t flush);
int32_t zng_inflateEnd(zng_stream* stream);
uint32_t zng_crc32(uint32_t crc, const void* bytes, uint32_t size);
constexpr int32_t Z_OK = 0;
constexpr int32_t Z_STREAM_END = 1;
constexpr int32_t Z_BUF_ERROR = -5;
constexpr int32_t Z_FINISH = 4;
}
