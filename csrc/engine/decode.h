// Decodes one chunk that has been read, puts its blocks in the output, and caches it.
//
// Ownership: each thread keeps one scratch chunk. Threads: the workers.
#pragma once

#include "engine/array_request.h"

namespace fastread {

// `stored` points at the chunk's bytes. Throws ReadError if they are damaged.
void decode_and_place(const ArrayRequest& request, const MissingChunk& chunk,
                      const std::byte* stored);

}  // namespace fastread
