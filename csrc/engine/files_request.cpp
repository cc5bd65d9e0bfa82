#include "engine/files_request.h"

#include <algorithm>
#include <stdexcept>

namespace fastread {

Task FilesRequest::read() {
  std::vector<Extent> extents;
  for (uint32_t i = 0; i < files_.size(); ++i) {
    const uint32_t blob = fetch().add(std::move(files_[i]));
    extents.push_back({.blob = blob, .tag = i, .kind = Extent::kWhole});
  }
  const auto keep = [&](const Fetched& file) {
    contents_[file.extent.tag] = {file.buffer, file.bytes.size()};
    counters().bytes_requested += file.bytes.size();
  };
  const FetchOptions options{.trivial_use = true};
  co_await fetch().read(std::move(extents), keep, options);
}

void FilesRequest::write_offsets(std::span<int64_t> offsets) const {
  if (offsets.size() != contents_.size() + 1)
    throw std::invalid_argument("wrong number of offsets");
  offsets[0] = 0;
  for (size_t i = 0; i < contents_.size(); ++i) offsets[i + 1] = offsets[i] + contents_[i].size;
}

void FilesRequest::write_bytes(std::span<std::byte> out) const {
  for (const Contents& file : contents_) {
    if (file.size > out.size()) throw std::invalid_argument("the output is too small");
    std::copy_n(file.bytes.get(), file.size, out.begin());
    out = out.subspan(file.size);
  }
}

}  // namespace fastread
