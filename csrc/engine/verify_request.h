// Reads nothing, and fails unless its blobs are whole and unchanged. It is for rows that were kept.
//
// Ownership and threads: as request.h says.
#pragma once

#include <utility>

#include "engine/request.h"

namespace fastread {

class VerifyRequest final : public Request {
 public:
  explicit VerifyRequest(std::vector<std::shared_ptr<Blob>> blobs) : blobs_(std::move(blobs)) {}

 private:
  Task read() override {
    for (const auto& blob : std::exchange(blobs_, {})) {
      fetch().depend_on(fetch().add(blob), 0, blob->size());
    }
    co_return;
  }
  bool is_quick() const override { return true; }

  std::vector<std::shared_ptr<Blob>> blobs_;
};

}  // namespace fastread
