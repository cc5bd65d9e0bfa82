#include "store/http/address.h"

#include <strings.h>

#include <algorithm>

#include "store/errors.h"
#include "store/http/curl.h"

namespace fastread {
namespace {

constexpr unsigned kDefaultPort = 1;
// These decide which bytes come, so they are ours alone to send.
constexpr const char* kReservedHeaders[] = {"Accept-Encoding", "If-Match", "If-Unmodified-Since",
                                            "Range"};

// Empty unless the URL is HTTP's.
std::string origin_of(const std::string& url) {
  const CurlHandle parsed(curl().url(), curl().url_cleanup);
  if (!fits_in_header(url) || curl().url_set(parsed.get(), Curl::kWholeUrl, url.c_str(), 0)) {
    return "";
  }
  const auto part = [&](Curl::UrlPart which) {
    char* text = nullptr;
    curl().url_get(parsed.get(), which, &text, kDefaultPort);
    const CurlHandle owned(text, curl().free);
    return std::string(text ? text : "");
  };
  const std::string scheme = part(Curl::kScheme);
  if (scheme != "http" && scheme != "https") return "";
  return scheme + "://" + part(Curl::kHost) + ':' + part(Curl::kPort);
}

bool is_header_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return letter > ' ' && letter < 0x7f && letter != ':' && letter != ';';
  });
}

}  // namespace

bool fits_in_header(const std::string& text) {
  return std::ranges::none_of(text, [](unsigned char byte) { return byte < ' ' && byte != '\t'; });
}

std::shared_ptr<const Address> Address::of(const std::vector<std::string>& fields,
                                           const std::string& blob) {
  Address address{fields.at(0), origin_of(fields[0])};
  if (address.origin.empty()) throw std::invalid_argument(blob + " has no valid HTTP address");
  for (size_t i = 1; i + 1 < fields.size(); i += 2) {
    const std::string &name = fields[i], &value = fields[i + 1];
    if (!is_header_name(name) || !fits_in_header(value)) {
      throw std::invalid_argument("a header for " + blob +
                                  " has a line break, or another character that HTTP forbids");
    }
    const auto is_this = [&](const char* other) { return strcasecmp(name.c_str(), other) == 0; };
    if (std::ranges::any_of(kReservedHeaders, is_this)) continue;
    address.headers.push_back(value.empty() ? name + ';' : name + ": " + value);
  }
  return std::make_shared<Address>(std::move(address));
}

std::shared_ptr<const Address> Address::redirected(const std::shared_ptr<const Address>& from,
                                                   const std::string& url,
                                                   const std::string& blob) {
  Address address{.url = url, .origin = origin_of(url), .first = from->first ? from->first : from};
  if (address.origin.empty()) {
    throw ReadError(EPROTO, "the server redirects to an address that is not HTTP's", blob);
  }
  if (from->is_encrypted() && !address.is_encrypted()) {
    throw ReadError(EPROTO, "the server redirects from https to http, which is not safe", blob);
  }
  if (address.origin == from->origin) address.headers = from->headers;
  return std::make_shared<Address>(std::move(address));
}

}  // namespace fastread
