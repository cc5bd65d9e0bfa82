// A file that is known only by its path until it is first needed, such as an image or a chunk of a
// Zarr store. Opening one blocks as long as reading it does, so it is always read by pread.
//
// Ownership and threads: as blob.h says.
#pragma once

#include <atomic>
#include <memory>

#include "store/file.h"

namespace fastread {

class LazyFile final : public Blob {
 public:
  // Makes no system call.
  explicit LazyFile(std::string path) : path_(std::move(path)) {}
  ~LazyFile() override { delete file_.load(); }

  const std::string& name() const override { return path_; }
  const Profile& profile() const override { return kNetworkProfile; }
  void open() const override { opened(); }
  uint64_t size() const override { return opened().size(); }
  void read(uint64_t offset, std::span<std::byte> into) const override {
    opened().read(offset, into);
  }
  // One that was never opened has given no bytes.
  void verify(uint64_t end) const override {
    if (const File* file = file_) file->verify(end);
  }

 private:
  // Takes no lock, which a fork during a slow open would leave locked.
  const File& opened() const {
    const File* first = file_;
    if (first) return *first;
    auto fresh = std::make_unique<const File>(path_);
    return file_.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
  }

  const std::string path_;
  mutable std::atomic<const File*> file_ = nullptr;
};

}  // namespace fastread
