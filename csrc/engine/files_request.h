// Reads small blobs whole, such as images. Their sizes are known only once they are read.
//
// Ownership: the request owns the contents. Threads: the getters are for after it has finished.
#pragma once

#include "engine/request.h"

namespace fastread {

class FilesRequest final : public Request {
 public:
  // None of `files` is a File.
  explicit FilesRequest(std::vector<std::shared_ptr<const Blob>> files)
      : files_(std::move(files)), contents_(files_.size()) {}

  // Where each file starts when they are laid end to end, and where the last one ends. These throw
  // std::invalid_argument if the output has the wrong size.
  void write_offsets(std::span<int64_t> offsets) const;
  void write_bytes(std::span<std::byte> out) const;

 private:
  struct Contents {
    std::shared_ptr<const std::byte[]> bytes;
    size_t size = 0;
  };

  Task read() override;

  std::vector<std::shared_ptr<const Blob>> files_;
  std::vector<Contents> contents_;
};

}  // namespace fastread
