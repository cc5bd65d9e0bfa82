// The stage that copies runs straight from the files' mappings, in the order asked: for resident
// data, sorting would cost more than the copy.
//
// It ends with stage_done() or, if it meets a fault or (unless mmap is forced) too many pages that
// are not resident, with mapped_copy_abandoned(). Threads: as shared_stage.h says.
#pragma once

#include "engine/array_request.h"

namespace fastread {

// The runs' files must be mapped already. `bytes` is the runs' total.
void copy_from_mapping(std::shared_ptr<ArrayRequest> request, std::vector<Run> runs,
                       uint64_t bytes);

}  // namespace fastread
