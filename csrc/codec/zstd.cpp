#include <memory>
#include <new>
#include <string>

#include "codec/decoders.h"
#include "codec/libraries.h"

namespace fastread::codec {

size_t decode_zstd(Input in, Output out) {
  thread_local std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(nullptr, ZSTD_freeDCtx);
  if (!context) context.reset(ZSTD_createDCtx());
  if (!context) throw std::bad_alloc();
  // Decoding in one call uses `out` as the window, so a header can't make zstd allocate.
  const size_t result =
      ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(), in.size());
  if (!ZSTD_isError(result)) return result;
  if (ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall) throw OutputTooSmall();
  throw DecodeError(std::string("the zstd stream is damaged: ") + ZSTD_getErrorName(result));
}

}  // namespace fastread::codec
