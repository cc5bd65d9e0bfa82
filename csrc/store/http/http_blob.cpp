#include "store/http/http_blob.h"

#include "store/http/client.h"
#include "store/process.h"

namespace fastread {
namespace {

bool is_weak(const std::string& etag) { return etag.starts_with("W/"); }

// A store's listing may leave out the quotes, and a proxy may make the tag weak.
std::string_view bare(const std::string& etag) {
  std::string_view tag = etag;
  if (is_weak(etag)) tag.remove_prefix(2);
  return tag.size() >= 2 && tag.front() == '"' ? tag.substr(1, tag.size() - 2) : tag;
}

bool contradict(const Validators& pinned, const Validators& seen) {
  // The ETag decides where there is one, since mirrors of one object differ in their times.
  if (!pinned.etag.empty() && !seen.etag.empty()) return bare(pinned.etag) != bare(seen.etag);
  return !pinned.last_modified.empty() && !seen.last_modified.empty() &&
         pinned.last_modified != seen.last_modified;
}

}  // namespace

HttpBlob::HttpBlob(RemoteObject object, Validators validators,
                   const std::vector<std::string>& address, std::shared_ptr<const Callback> signer,
                   HttpSettings settings)
    : RemoteBlob(std::move(object)),
      settings_(std::move(settings)),
      signer_(std::move(signer)),
      validators_(std::move(validators)),
      address_(address.empty() && signer_ ? nullptr : Address::of(address, name())) {
  if (!fits_in_header(validators_.etag + validators_.last_modified)) {
    throw std::invalid_argument("the ETag or the time of " + name() + " has a line break");
  }
}

HttpBlob::HttpBlob(const HttpBlob& prefix, const std::string& suffix)
    : RemoteBlob(
          {prefix.name() + suffix, {}, prefix.object().scope, "", prefix.object().cache_folder}),
      settings_(prefix.settings_),
      signer_(prefix.signer_) {
  if (const auto shorter = prefix.address()) {
    const auto own = std::make_shared<Address>(*shorter);
    own->url.insert(std::min(own->url.find('?'), own->url.size()), suffix);
    address_ = own;
  }
}

void HttpBlob::get(Get request) const {
  HttpClient::submit(std::static_pointer_cast<const HttpBlob>(shared_from_this()),
                     std::move(request));
}

std::shared_ptr<const Address> HttpBlob::address() const {
  std::lock_guard lock(process_mutex());
  return address_;
}

void HttpBlob::move(const std::shared_ptr<const Address>& from,
                    std::shared_ptr<const Address> to) const {
  std::lock_guard lock(process_mutex());
  if (address_ == from) address_ = std::move(to);
}

Validators HttpBlob::validators() const {
  std::lock_guard lock(process_mutex());
  return validators_;
}

std::string HttpBlob::precondition() const {
  const auto [etag, last_modified, is_recent] = validators();
  if (!etag.empty() && !is_weak(etag)) return "If-Match: " + etag;  // a weak one never matches
  return last_modified.empty() ? "" : "If-Unmodified-Since: " + last_modified;
}

void HttpBlob::pin(std::optional<uint64_t> size, const Validators& seen) const {
  std::lock_guard lock(process_mutex());
  if (contradict(validators_, seen) || (size && !pin_size(*size))) throw replaced();
  if (validators_.empty() && fits_in_header(seen.etag + seen.last_modified)) validators_ = seen;
}

std::string HttpBlob::version() const {
  if (std::string given = RemoteBlob::version(); !given.empty()) return given;
  const auto [etag, last_modified, is_recent] = validators();
  const std::string told = etag.empty() ? last_modified : std::string(bare(etag));
  // So that no other blob takes these bytes for those of the next version.
  return is_recent ? told + '\n' + std::to_string(wall_clock_ns()) : told;
}

}  // namespace fastread
