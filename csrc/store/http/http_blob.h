// A blob that ranged GETs read. Each is pinned to one version: the one that was given, or else that
// of the first reply.
//
// Ownership and threads: as remote_blob.h says. load_curl() comes first.
#pragma once

#include "store/folder.h"
#include "store/http/address.h"
#include "store/remote/callback.h"
#include "store/remote/remote_blob.h"

namespace fastread {

// The headers that tell versions apart, as the server writes them. Either may be empty.
struct Validators {
  bool empty() const { return etag.empty() && last_modified.empty(); }

  std::string etag;
  std::string last_modified;
  // The object was written in the second of the reply, so its next version may get the same time,
  // and the same ETag from a server that makes one of the time (RFC 9110, 8.8.2.2).
  bool is_recent = false;
};

struct HttpSettings {
  std::string ca_bundle;
  std::string http_proxy, https_proxy, no_proxy;
  int tries;
  double first_backoff_seconds;  // doubled for each further try
  double first_stall_seconds;    // with no byte, before a request is given up; doubled likewise
};

class HttpBlob final : public RemoteBlob {
 public:
  // `address` is as Address::of() takes it, or empty until `signer` is first called. `signer` may
  // be null. Throws std::invalid_argument.
  HttpBlob(RemoteObject object, Validators validators, const std::vector<std::string>& address,
           std::shared_ptr<const Callback> signer, HttpSettings settings);
  // The blob whose name has `suffix` added, which must need no escaping in a URL.
  HttpBlob(const HttpBlob& prefix, const std::string& suffix);

  void get(Get request) const override;
  BackendKind backend() const override { return BackendKind::kHttp; }

  const HttpSettings& settings() const { return settings_; }
  const std::shared_ptr<const Callback>& signer() const { return signer_; }

  // The latest, so that one signature or redirect serves all requests. Null until it is signed.
  std::shared_ptr<const Address> address() const;
  // Does nothing if another request has moved on from `from` already.
  void move(const std::shared_ptr<const Address>& from, std::shared_ptr<const Address> to) const;

  Validators validators() const;
  // The header that makes a server refuse any other version, or nothing.
  std::string precondition() const;
  // Throws unless a reply with these properties is of this version.
  void pin(std::optional<uint64_t> size, const Validators& seen) const;

 private:
  std::string version() const override;

  const HttpSettings settings_;
  const std::shared_ptr<const Callback> signer_;
  // Guarded by process_mutex().
  mutable Validators validators_;
  mutable std::shared_ptr<const Address> address_;
};

// The objects whose URLs start with one prefix. Only a 404 says that one is absent.
class HttpFolder final : public Folder {
 public:
  // `prefix` is never read: it only holds the address, which ends in a slash, and the settings.
  explicit HttpFolder(std::shared_ptr<const HttpBlob> prefix) : prefix_(std::move(prefix)) {}

  bool may_block() const override { return true; }
  Member find(const std::string& key) const override {
    return {std::make_shared<HttpBlob>(*prefix_, key)};
  }

 private:
  const std::shared_ptr<const HttpBlob> prefix_;
};

}  // namespace fastread
