#include "store/http/attempt.h"

#include <strings.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "store/process.h"

namespace fastread {
namespace {

// HTTP/2 would put every request on one connection, whose bandwidth stores limit.
constexpr long kHttp11 = 2;
constexpr unsigned kFromServer = 1;
constexpr int kLastRequest = -1;
// An error's page of up to this size is read, to keep the connection.
constexpr uint64_t kErrorPageBytes = 64 << 10;
constexpr uint64_t kMaxReservedBytes = 16 << 20;
constexpr long kReceiveBufferBytes = 256 << 10;

std::string range_header(ByteRange range) {
  const bool open_ended = range.bytes == ByteRange::kAll;
  if (open_ended && range.offset == 0) return "";
  return "Range: bytes=" + std::to_string(range.offset) + '-' +
         (open_ended ? "" : std::to_string(range.offset + range.bytes - 1));
}

bool is_success(long status) { return status == 200 || status == 206; }

// What S3, GCS and Azure call an error, such as "InvalidObjectState" for an archived object. The
// rest of the page may quote the request's signature.
std::string code_in(const std::string& page) {
  char code[64];
  const size_t at = std::min(page.find("<Code>"), page.size());
  const bool found = std::sscanf(page.c_str() + at, "<Code>%63[A-Za-z]", code) == 1;
  return found ? " (" + std::string(code) + ')' : "";
}

// S3 keeps "aws-chunked" from an upload, though it stores and sends the plain bytes.
bool leaves_bytes_alone(const std::string& encoding) {
  return strcasecmp(encoding.c_str(), "identity") == 0 || encoding == "aws-chunked";
}

}  // namespace

Attempt::Attempt(EventLoop& loop, const HttpBlob& blob, const Address& address, ByteRange range,
                 Traffic& traffic, void* owner)
    : loop_(loop),
      blob_(blob),
      range_(range),
      traffic_(traffic),
      owner_(owner),
      headers_(nullptr, curl().slist_free_all),
      easy_(curl().easy_init(), curl().easy_cleanup) {
  if (!easy_) throw std::bad_alloc();
  for (const std::string& line : address.headers) add_header(line);
  add_header("Accept-Encoding: identity");
  add_header(range_header(range));
  add_header(blob.precondition());
  if (range.bytes != ByteRange::kAll) body_.reserve(std::min(range.bytes, kMaxReservedBytes));

  const HttpSettings& settings = blob.settings();
  const auto set = [&](Curl::Option option, auto value) {
    curl().easy_setopt(easy_.get(), option, value);
  };
  set(Curl::kUrl, address.url.c_str());
  set(Curl::kPathAsIs, 1L);  // a key may hold "/../"
  set(Curl::kHttpHeader, headers_.get());
  set(Curl::kUserAgent, "fastread");
  set(Curl::kHttpVersion, kHttp11);
  set(Curl::kProxy, (address.is_encrypted() ? settings.https_proxy : settings.http_proxy).c_str());
  set(Curl::kNoProxy, settings.no_proxy.c_str());
  set(Curl::kCaInfo, settings.ca_bundle.c_str());
  set(Curl::kProxyCaInfo, settings.ca_bundle.c_str());
  // With a folder of certificates too, libcurl would parse the bundle for each connection.
  set(Curl::kCaPath, nullptr);
  set(Curl::kProxyCaPath, nullptr);
  set(Curl::kNoSignal, 1L);
  set(Curl::kTcpKeepAlive, 1L);
  set(Curl::kBufferSize, kReceiveBufferBytes);
  set(Curl::kWriteFunction, &receive);
  set(Curl::kWriteData, this);
  set(Curl::kPrivate, this);
  loop_.add(easy_.get());
  ++traffic_.requests;
}

Attempt::~Attempt() { loop_.remove(easy_.get()); }

void Attempt::add_header(const std::string& line) {
  if (line.empty()) return;
  void* list = curl().slist_append(headers_.get(), line.c_str());
  if (!list) throw std::bad_alloc();
  if (!headers_) headers_.reset(list);
}

size_t Attempt::receive(const char* data, size_t, size_t bytes, void* self) noexcept try {
  Attempt& attempt = *static_cast<Attempt*>(self);
  attempt.last_progress_ = Clock::now();
  attempt.traffic_.bytes_fetched += bytes;
  const uint64_t most = is_success(attempt.info<long>(Curl::kStatus))
                            ? std::min(attempt.range_.bytes, memory_limit())
                            : kErrorPageBytes;
  attempt.overflowed_ = attempt.body_.size() + bytes > most;
  if (attempt.overflowed_) return 0;
  attempt.body_.append(data, bytes);
  return bytes;
} catch (const std::bad_alloc&) {
  return 0;
}

template <class T>
T Attempt::info(Curl::Info which) const {
  T value{};
  curl().easy_getinfo(easy_.get(), which, &value);
  return value;
}

std::string Attempt::header(const char* name, size_t line) const {
  Curl::Header* found = nullptr;
  const int missing =
      curl().easy_header(easy_.get(), name, line, kFromServer, kLastRequest, &found);
  return missing ? "" : found->value;
}

ReadError Attempt::error(int errno_code, const std::string& cause) const {
  return {errno_code, cause, blob_.name()};
}

Outcome Attempt::judge(Curl::Code code) {
  const long status = info<long>(Curl::kStatus);
  const std::string modified = header("Last-Modified");
  const Validators seen{header("ETag"), modified, !modified.empty() && modified == header("Date")};
  const std::string content_range = header("Content-Range");
  if (status == 416 && range_.offset == 0) {
    if (!content_range.empty() && !content_range.ends_with("/0")) {
      throw error(EPROTO, "the server refuses a range that starts within the file");
    }
    blob_.pin(0, seen);  // only an empty blob has no first byte
    return {Outcome::kBytes};
  }
  // An error's status says all, but libcurl tells where a redirect leads only once it has ended.
  if (code != Curl::kOk && !overflowed_ && status < 400) return judge_failure(code);
  if (!is_success(status)) return judge_status(status);

  std::string encoding;
  for (size_t line = 0; !(encoding = header("Content-Encoding", line)).empty(); ++line) {
    if (leaves_bytes_alone(encoding)) continue;
    throw error(EPROTO,
                "the server compresses its replies (Content-Encoding), so a part of the "
                "file can't be read; serve it as it is, or download it");
  }
  blob_.pin(std::nullopt, seen);  // first, since it explains a wrong range
  // Some servers send a range as a 200, which must not pass for a short file.
  const bool is_partial = status == 206 || !content_range.empty();
  blob_.pin(is_partial ? check_partial(content_range) : check_whole(), seen);
  return {.kind = Outcome::kBytes, .text = std::move(body_)};
}

Outcome Attempt::judge_failure(Curl::Code code) const {
  // Not libcurl's detailed message, which may quote the URL.
  const std::string cause = curl().easy_strerror(code);
  if (const long status = info<long>(Curl::kProxyStatus); status >= 300) {
    const std::string answer = "the proxy answered " + std::to_string(status);
    if (status < 500) throw error(EACCES, answer);
    return {Outcome::kTransient, error(EIO, answer)};
  }
  switch (code) {
    case Curl::kCertificateRefused:
    case Curl::kBadCaFile:
      throw error(EPROTO, "the server's certificate could not be verified against " +
                              blob_.settings().ca_bundle + "; SSL_CERT_FILE names another bundle");
    case Curl::kUnsupportedProtocol:
    case Curl::kUrlMalformed:
    case Curl::kBadEncoding:
      throw error(EPROTO, cause);
    case Curl::kProxyNotFound:
    case Curl::kHostNotFound:
    case Curl::kCouldNotConnect:
    case Curl::kTlsHandshake:
      return {Outcome::kUnreachable, error(EHOSTUNREACH, cause)};
    default:
      return {Outcome::kTransient, error(EIO, cause)};
  }
}

Outcome Attempt::judge_status(long status) const {
  const auto answered = [&](Outcome::Kind kind, int errno_code, const std::string& meaning = "") {
    const std::string cause =
        meaning + "the server answered " + std::to_string(status) + code_in(body_);
    return Outcome{kind, error(errno_code, cause), "", Seconds(info<int64_t>(Curl::kRetryAfter))};
  };
  if (const char* url = info<const char*>(Curl::kRedirectUrl)) {
    return {.kind = Outcome::kRedirect, .text = url};
  }
  switch (status) {
    case 400:  // S3's answer to a session token that has expired
      return answered(Outcome::kRefused, EIO);
    case 401:
      return answered(Outcome::kRefused, EACCES, "access is denied: ");
    case 403:
      return answered(Outcome::kRefused, EACCES,
                      "access is denied, or it is missing from a bucket that you may not list: ");
    case 404:
    case 410:
      return answered(Outcome::kRejected, ENOENT, "there is no such object: ");
    case 407:
      throw error(EACCES, "the proxy answered 407");
    case 408:
      return answered(Outcome::kTransient, EIO);
    case 412:
    case 416:
      throw blob_.replaced();
    case 429:
    case 503:
      return answered(Outcome::kThrottled, EIO);
    default:
      return answered(status >= 500 ? Outcome::kTransient : Outcome::kRejected, EIO);
  }
}

uint64_t Attempt::check_partial(const std::string& content_range) const {
  uint64_t first = 0, last = 0, total = 0;
  const char* const text = content_range.c_str();
  const int fields =
      std::sscanf(text, "%*s %" SCNu64 "-%" SCNu64 "/%" SCNu64, &first, &last, &total);
  if (fields == 2) {  // it said "*"
    if (!blob_.is_open()) throw error(EPROTO, "the server does not say how long the file is");
    total = blob_.size();
  }
  if (strncasecmp(text, "bytes ", 6) != 0 || first != range_.offset || last < first ||
      last >= total) {
    throw error(EPROTO, "the server sent another range than the one that was asked for");
  }
  if (overflowed_ || body_.size() != last - first + 1) {
    throw error(EPROTO, "the server's reply does not have the length of its range");
  }
  return total;
}

uint64_t Attempt::check_whole() const {
  if (overflowed_ && range_.bytes == ByteRange::kAll) throw ReadError(EFBIG, blob_.name());
  if (overflowed_ || range_.offset > 0) {
    throw error(EPROTO,
                "the server ignores Range and sends the whole file; use one that serves "
                "ranges, or download the file");
  }
  // With neither a length nor chunks, a body that was cut looks whole.
  const bool is_chunked = strcasecmp(header("Transfer-Encoding").c_str(), "chunked") == 0;
  if (info<int64_t>(Curl::kContentLength) < 0 && !is_chunked &&
      !(blob_.is_open() && blob_.size() == body_.size())) {
    throw error(EPROTO, "the server does not say how long its reply is");
  }
  return body_.size();
}

}  // namespace fastread
