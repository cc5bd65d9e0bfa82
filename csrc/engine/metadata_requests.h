// The reads with which a format learns what a blob holds.
//
// Ownership and threads: as request.h says.
#pragma once

#include <stdexcept>

#include "engine/request.h"
#include "store/remote/remote_blob.h"

namespace fastread {

// Lays ranges of one blob end to end in `out`, which it borrows.
class RangesRequest final : public Request {
 public:
  RangesRequest(std::shared_ptr<const Blob> blob, const std::vector<uint64_t>& offsets,
                const std::vector<uint64_t>& sizes, std::span<std::byte> out)
      : out_(out.data()) {
    const uint32_t number = fetch().add(std::move(blob));
    uint64_t target = 0;
    for (size_t i = 0; i < offsets.size(); target += sizes[i++]) {
      if (sizes.at(i) > out.size() - target) throw std::invalid_argument("the output is too small");
      add_runs(runs_, number, offsets[i], target, sizes[i]);
    }
  }

 private:
  Task read() override { co_await fetch().copy(std::move(runs_), out_); }

  std::vector<Run> runs_;
  std::byte* const out_;
};

// One request for the first bytes of a remote blob, which also tells its size and version.
class ProbeRequest final : public Request {
 public:
  ProbeRequest(std::shared_ptr<const RemoteBlob> blob, uint64_t bytes)
      : blob_(std::move(blob)), range_{0, bytes} {}

  // Once it has finished.
  const std::string& bytes() const { return bytes_; }

 private:
  Task read() override {
    const auto send = [this] {
      const auto done = [this, held = shared_from_this()](std::string bytes,
                                                          std::exception_ptr error) {
        bytes_ = std::move(bytes);
        if (error) fail(std::move(error));
        end_stage();
      };
      blob_->get({range_, &counters().traffic, [this] { return stopped(); }, done});
    };
    co_await stage(send);
  }

  const std::shared_ptr<const RemoteBlob> blob_;
  const ByteRange range_;
  std::string bytes_;
};

}  // namespace fastread
