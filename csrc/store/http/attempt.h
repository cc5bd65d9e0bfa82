// One GET on the wire, and the judgement of its reply.
//
// Ownership: it owns its libcurl handle and the body, and borrows the rest. Destroying it before
// the end closes its connection. Threads: that of its event loop.
#pragma once

#include "store/http/event_loop.h"
#include "store/http/http_blob.h"

namespace fastread {

struct Outcome {
  enum Kind {
    kBytes,  // the start of the range, or all of it, checked
    kRedirect,
    kRefused,      // a new signature may help
    kRejected,     // if a redirect led here, starting again may help
    kThrottled,    // send less, and try again
    kTransient,    // try again
    kUnreachable,  // try again, though it may be a wrong address
  };

  Kind kind;
  std::optional<ReadError> error = {};  // for all but kBytes and kRedirect
  std::string text = {};                // the bytes, or the URL
  Seconds retry_after = {};             // before libcurl 8.12, negative for a date that has passed
};

class Attempt {
 public:
  // Sends it. The loop reports its end with `this`, and `owner` is the caller's own.
  Attempt(EventLoop& loop, const HttpBlob& blob, const Address& address, ByteRange range,
          Traffic& traffic, void* owner);
  Attempt(const Attempt&) = delete;
  ~Attempt();

  void* owner() const { return owner_; }
  Clock::time_point sent() const { return sent_; }
  Clock::time_point last_progress() const { return last_progress_; }

  // Once it has ended with this code. Throws ReadError if the reply must not be used.
  Outcome judge(Curl::Code code);

 private:
  static size_t receive(const char* data, size_t, size_t bytes, void* self) noexcept;

  void add_header(const std::string& line);
  template <class T>
  T info(Curl::Info which) const;
  std::string header(const char* name, size_t line = 0) const;

  Outcome judge_failure(Curl::Code code) const;
  Outcome judge_status(long status) const;
  // These return the size of the whole blob.
  uint64_t check_partial(const std::string& content_range) const;
  uint64_t check_whole() const;
  ReadError error(int errno_code, const std::string& cause) const;

  EventLoop& loop_;
  const HttpBlob& blob_;
  const ByteRange range_;
  Traffic& traffic_;
  void* const owner_;
  CurlHandle headers_;
  const CurlHandle easy_;
  const Clock::time_point sent_ = Clock::now();
  Clock::time_point last_progress_ = sent_;
  std::string body_;
  bool overflowed_ = false;
};

}  // namespace fastread
