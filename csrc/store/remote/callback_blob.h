// A blob whose ranges a function of the program fetches, for a file system that gives no URL. That
// function sees to retries, and fails if the version has changed.
//
// Ownership and threads: as remote_blob.h says. The size must be given.
#pragma once

#include <algorithm>

#include "store/remote/callback.h"
#include "store/remote/remote_blob.h"

namespace fastread {

class CallbackBlob final : public RemoteBlob {
 public:
  CallbackBlob(RemoteObject object, std::shared_ptr<const Callback> read_ranges)
      : RemoteBlob(std::move(object)), read_ranges_(std::move(read_ranges)) {}

  BackendKind backend() const override { return BackendKind::kCallback; }

  void get(Get request) const override {
    const uint64_t offset = std::min(size(), request.range.offset);
    const uint64_t bytes = std::min(request.range.bytes, size() - offset);
    if (bytes == 0) return request.done({}, nullptr);
    ++request.traffic->requests;
    const auto check = [self = shared_from_this(), request, bytes](Call::Answer answer,
                                                                   std::exception_ptr error) {
      if (error) return request.done({}, error);
      request.traffic->bytes_fetched += answer[0].size();
      if (answer[0].size() == bytes) return request.done(std::move(answer[0]), nullptr);
      const std::string cause = "asked for " + std::to_string(bytes) + " bytes, its file system" +
                                " gave " + std::to_string(answer[0].size());
      request.done({}, std::make_exception_ptr(ReadError(cause, self->name())));
    };
    queue_call({read_ranges_, name(), offset, bytes, check});
  }

 private:
  const std::shared_ptr<const Callback> read_ranges_;
};

}  // namespace fastread
