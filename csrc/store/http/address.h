// Where to ask for a blob: a URL, and the headers that go with it. Both may hold secrets, so no
// part of either goes into an error.
//
// Ownership: it is immutable, and shared by the requests that use it. Threads: any.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace fastread {

struct Address {
  // `fields` are the URL, and then each header's name and value. Throws std::invalid_argument,
  // which names `blob`, unless the URL is HTTP's and each header makes one line.
  static std::shared_ptr<const Address> of(const std::vector<std::string>& fields,
                                           const std::string& blob);
  // Where a redirect leads. The headers follow only within an origin. Throws ReadError.
  static std::shared_ptr<const Address> redirected(const std::shared_ptr<const Address>& from,
                                                   const std::string& url, const std::string& blob);

  bool is_encrypted() const { return origin.starts_with("https:"); }

  std::string url;
  std::string origin;                         // scheme, host and port
  std::vector<std::string> headers = {};      // as libcurl takes them
  std::shared_ptr<const Address> first = {};  // if redirects led here, where they began
};

// Whether `text` can't end a header's line.
bool fits_in_header(const std::string& text);

}  // namespace fastread
