// What io="auto" decides: how each stage of a batch is best read, from a few probes of the page
// cache and from how the last batches went.
//
// Threads: any. A probe may block only as long as opening a local file does.
#pragma once

#include <span>

#include "engine/blob_set.h"
#include "engine/engine.h"
#include "plan/coalesce.h"
#include "plan/planner.h"

namespace fastread {

struct Route {
  bool copy_from_mapping;  // if so, every file of the runs has been mapped
  Runtime::Place place;
};

// For a planner that says rows_are_runs(): whether MappedCopy::copy_rows() is worth a try.
bool rows_look_mapped(const Runtime& runtime, const BlobSet& blobs, const Planner& planner);

// `bytes` is the runs' total.
Route route_runs(const Runtime& runtime, const BlobSet& blobs, std::span<const Run> runs,
                 uint64_t bytes, bool preloading);

Runtime::Place place_of(const Runtime& runtime, const BlobSet& blobs,
                        std::span<const MergedRead> reads, bool preloading);

}  // namespace fastread
