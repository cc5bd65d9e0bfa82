// One member of a zip file, from its local header to its checked content.
//
// Ownership, threads and errors: as decoders.h says.
#pragma once

#include "codec/decoders.h"

namespace fastread::codec {

// What the directory says of it; as _MEMBER in formats/zip.py.
struct ZipMember {
  enum Method : uint32_t { kStored = 0, kDeflated = 8 };

  uint64_t start, stop;  // of bytes in the file that begin with its header and hold all of it
  uint64_t stored_size, size;
  uint32_t crc;
  Method method;
};

// `in` has the bytes from `start` to `stop`. Fills `out`, which has the member's size.
void decode_zip_member(const ZipMember& member, Input in, Output out);

}  // namespace fastread::codec
