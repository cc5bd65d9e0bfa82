// Reads small files whole, such as images. Opening a file blocks as long as reading it does, so
// this always runs on the pread threads.
//
// Ownership: the request owns the contents. Threads: the getters are for after it has finished.
#pragma once

#include <vector>

#include "engine/request.h"

namespace fastread {

class FilesRequest : public Request, private Work {
 public:
  FilesRequest(Engine& engine, std::shared_ptr<Counters> counters, std::vector<std::string> paths);

  Outstanding outstanding() const override;

  // Where each file starts when they are laid end to end, and where the last one ends. These throw
  // std::invalid_argument if the output has the wrong size.
  void write_offsets(std::span<int64_t> offsets) const;
  void write_bytes(std::span<std::byte> out) const;

 private:
  struct Contents {
    std::unique_ptr<std::byte[]> bytes;
    size_t size = 0;
  };

  void start(bool caller_helps) override;
  void read(size_t item);
  bool stopped() const override { return Request::stopped(); }
  void finished() noexcept override;

  const std::vector<std::string> paths_;
  std::vector<Contents> contents_;
  std::vector<std::atomic<bool>> ended_;
  int64_t started_ns_ = 0;
};

}  // namespace fastread
