// The stages that read through an I/O path. Each ends with stage_done().
//
// Ownership: a stage holds its request, and a buffer for each read from begin() until its bytes
// have been placed or decoded. Threads: any.
#pragma once

#include "engine/array_request.h"

namespace fastread {

// `reads` cover `runs`, as coalesce() left them. A read that is one run goes straight to the
// output.
void transfer_runs(std::shared_ptr<ArrayRequest> request, Backend& path, std::vector<Run> runs,
                   std::vector<MergedRead> reads);

// Each read's chunks are decoded by a worker as soon as it ends. The request owns `chunks`.
void transfer_chunks(std::shared_ptr<ArrayRequest> request, Backend& path,
                     std::span<const MissingChunk> chunks, std::vector<MergedRead> reads);

}  // namespace fastread
