// The objects whose URLs start with one prefix. Only a 404 says that one is absent.
//
// Ownership and threads: as folder.h says.
#pragma once

#include "store/folder.h"
#include "store/http/http_blob.h"

namespace fastread {

class HttpFolder final : public Folder {
 public:
  // `prefix` is never read: it only holds the address, which ends in a slash, and the settings.
  explicit HttpFolder(std::shared_ptr<const HttpBlob> prefix) : prefix_(std::move(prefix)) {}

  bool may_block() const override { return true; }
  Member find(const std::string& key) const override { return {prefix_->extended(key)}; }

 private:
  const std::shared_ptr<const HttpBlob> prefix_;
};

}  // namespace fastread
