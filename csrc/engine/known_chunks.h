// The stage that serves the chunks that need no read: cached ones, and those never written.
//
// It ends with stage_done(). Ownership and threads: as shared_stage.h says.
#pragma once

#include "engine/array_request.h"

namespace fastread {

struct KnownChunk {
  uint32_t wanted;            // its place in Planner::chunks()
  ChunkCache::Chunk decoded;  // null if it was never written, and so holds the fill value
};

void copy_known_chunks(std::shared_ptr<ArrayRequest> request, std::vector<KnownChunk> chunks);

}  // namespace fastread
