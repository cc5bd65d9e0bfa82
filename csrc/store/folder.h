// Blobs by name, for formats that have too many to list: a directory, a URL's prefix or an archive.
//
// Ownership: a Member shares its blob. Threads: any. All methods that fail throw ReadError.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "store/blob.h"

namespace fastread {

class Folder {
 public:
  struct Member {
    std::shared_ptr<const Blob> blob = {};  // null if there is no such member
    uint64_t start = 0;
    std::optional<uint64_t> size = {};  // none if it is a whole blob, which may prove to be absent
    uint32_t skipped = 0;               // as CodecChain::decode() takes it
  };

  virtual ~Folder() = default;

  // Whether open() may wait for a network.
  virtual bool may_block() const = 0;

  // With no I/O.
  virtual Member find(const std::string& key) const = 0;
  // A member that has a size, or no blob. It is `known`, which an earlier call gave, unless that is
  // empty or can cheaply be told to have been replaced.
  virtual Member open(const std::string& key, const Member& known) const;
  // For a member that was not found: throws if it exists all the same.
  virtual void check_absent(const std::string& /*key*/) const {}
};

class Directory final : public Folder {
 public:
  Directory(std::string path, bool on_network) : prefix_(path + '/'), on_network_(on_network) {}

  bool may_block() const override { return on_network_; }
  Member find(const std::string& key) const override;
  Member open(const std::string& key, const Member& known) const override;
  void check_absent(const std::string& key) const override;

 private:
  const std::string prefix_;
  const bool on_network_;
};

// Ranges of one blob, such as the members of a zip file.
class Archive final : public Folder {
 public:
  explicit Archive(std::shared_ptr<const Blob> blob) : blob_(std::move(blob)) {}

  // Only before it is shared.
  void add(std::string key, uint64_t start, uint64_t size, uint32_t skipped) {
    members_[std::move(key)] = {blob_, start, size, skipped};
  }

  bool may_block() const override { return false; }
  Member find(const std::string& key) const override {
    const auto found = members_.find(key);
    return found == members_.end() ? Member{} : found->second;
  }
  Member open(const std::string& key, const Member&) const override { return find(key); }

 private:
  const std::shared_ptr<const Blob> blob_;
  std::unordered_map<std::string, Member> members_;
};

}  // namespace fastread
