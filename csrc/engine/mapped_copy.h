// The stages that copy straight from the files' mappings, in the order asked: for resident data,
// sorting would cost more than the copy.
//
// Each gives up if it meets a fault or (unless mmap is forced) too many pages that are not
// resident. Threads: as shared_stage.h says.
#pragma once

#include "engine/array_request.h"

namespace fastread {

// The runs' files must be mapped already. `bytes` is the runs' total. Ends with stage_done() or
// mapped_copy_abandoned().
void copy_from_mapping(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
                       uint64_t bytes);

// For a request whose planner says rows_are_runs(). Each thread plans what it copies, which takes a
// third off a batch of small rows. Ends with rows_copied() or, having given up, stage_done().
void copy_rows_from_mapping(std::shared_ptr<ArrayRequest> request);

}  // namespace fastread
