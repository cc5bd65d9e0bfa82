#include "store/pooled_backend.h"

#include <cstring>

#include "store/fault_guard.h"
#include "store/file.h"

namespace fastread {
namespace {

void read_by_pread(const Read& read) { read.blob->read(read.offset, read.into); }

void read_by_mapping(const Read& read) {
  const std::byte* mapping = read.blob->as_file()->mapping(/*required=*/true);
  const auto copy = [&] { std::memcpy(read.into.data(), mapping + read.offset, read.into.size()); };
  // A fault gives no reason, but pread will.
  if (read.offset + read.into.size() > read.blob->size() || !guarded(copy)) read_by_pread(read);
}

}  // namespace

void start_pooled_reads(ThreadPool& pool, BackendKind kind, const std::shared_ptr<ReadSet>& reads) {
  const bool mapped = kind == BackendKind::kMmap;
  if (mapped) install_fault_guard();
  pool.post(reads->owner(), reads->width(), [reads, mapped, kind] {
    while (const auto item = reads->claim()) {
      std::exception_ptr error;
      try {
        (mapped ? read_by_mapping : read_by_pread)(reads->begin(*item));
      } catch (...) {
        error = std::current_exception();
      }
      reads->end(*item, kind, std::move(error));
    }
  });
}

}  // namespace fastread
