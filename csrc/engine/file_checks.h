// The last stage, which checks that no file has changed under the batch.
//
// It ends with files_checked(). Ownership and threads: as shared_stage.h says.
#pragma once

#include "engine/array_request.h"

namespace fastread {

struct NeededFile {
  uint32_t file;
  uint64_t end;  // of the last byte that the batch took from it
};

void check_files(std::shared_ptr<ArrayRequest> request, std::vector<NeededFile> files);

}  // namespace fastread
