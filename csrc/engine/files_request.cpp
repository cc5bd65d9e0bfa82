#include "engine/files_request.h"

#include <algorithm>
#include <stdexcept>

#include "store/lazy_file.h"
#include "store/process.h"

namespace fastread {

FilesRequest::FilesRequest(Engine& engine, std::shared_ptr<Counters> counters,
                           std::vector<std::string> paths)
    : Request(engine, std::move(counters)),
      Work(paths.size()),
      paths_(std::move(paths)),
      contents_(count()),
      ended_(count()) {}

Outstanding FilesRequest::outstanding() const {
  Outstanding left;
  for (size_t item = 0; item < count(); ++item) {
    if (!ended_[item] && left.reads++ == 0) left.path = paths_[item];
  }
  return left;
}

void FilesRequest::write_offsets(std::span<int64_t> offsets) const {
  if (offsets.size() != count() + 1) throw std::invalid_argument("wrong number of offsets");
  offsets[0] = 0;
  for (size_t i = 0; i < count(); ++i) offsets[i + 1] = offsets[i] + contents_[i].size;
}

void FilesRequest::write_bytes(std::span<std::byte> out) const {
  for (const Contents& file : contents_) {
    if (file.size > out.size()) throw std::invalid_argument("the output is too small");
    std::copy_n(file.bytes.get(), file.size, out.begin());
    out = out.subspan(file.size);
  }
}

void FilesRequest::start(bool) {
  if (paths_.empty()) return finish(nullptr);
  started_ns_ = now_ns();
  runtime().waiters.post(static_cast<Request*>(this), count(), [this, held = shared_from_this()] {
    while (const auto item = claim()) {
      try {
        read(*item);
      } catch (...) {
        fail(std::current_exception());
      }
      ended_[*item] = true;
      settle();
    }
  });
}

void FilesRequest::read(size_t item) {
  const LazyFile blob(paths_[item]);
  const size_t size = blob.size();
  if (size > memory_limit()) throw ReadError(EFBIG, blob.name());

  Contents& file = contents_[item];
  file.bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  blob.read(0, {file.bytes.get(), size});
  file.size = size;
  counters().bytes_requested += size;
  counters().add_reads(BackendKind::kPread, 1, size);
}

void FilesRequest::finished() noexcept {
  counters().read_ns += now_ns() - started_ns_;
  finish(take_error());
}

}  // namespace fastread
