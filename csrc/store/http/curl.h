// The part of libcurl that we use. It is loaded at run time, since few machines have its headers;
// its handles are opaque, and its numbers are fixed by its ABI.
//
// Threads: load_curl() first, from any. A handle is for one thread at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

namespace fastread {

struct Curl {
  enum Option {
    kBufferSize = 98,
    kCaInfo = 10065,
    kCaPath = 10097,
    kHttpHeader = 10023,
    kHttpVersion = 84,
    kNoProxy = 10177,
    kNoSignal = 99,
    kPathAsIs = 234,
    kPrivate = 10103,
    kProxy = 10004,
    kProxyCaInfo = 10246,
    kProxyCaPath = 10247,
    kTcpKeepAlive = 213,
    kUrl = 10002,
    kUserAgent = 10018,
    kWriteData = 10001,
    kWriteFunction = 20011,
  };
  enum Info {
    kContentLength = 0x600000 + 15,
    kOwner = 0x100000 + 21,
    kProxyStatus = 0x200000 + 22,
    kRedirectUrl = 0x100000 + 31,
    kRetryAfter = 0x600000 + 57,
    kStatus = 0x200000 + 2,
  };
  enum MultiOption {
    kMaxConnects = 6,
    kSocketData = 10002,
    kSocketFunction = 20001,
    kTimerData = 10005,
    kTimerFunction = 20004,
  };
  enum Code {
    kOk = 0,
    kUnsupportedProtocol = 1,
    kUrlMalformed = 3,
    kProxyNotFound = 5,
    kHostNotFound = 6,
    kCouldNotConnect = 7,
    kTlsHandshake = 35,
    kCertificateRefused = 60,
    kBadEncoding = 61,
    kBadCaFile = 77,
  };
  enum UrlPart { kWholeUrl = 0, kScheme = 1, kHost = 5, kPort = 6 };

  struct Header {
    const char* name;
    const char* value;
  };
  struct Message {
    int kind;
    void* easy;
    union {
      void* unused;
      Code result;
    };
  };

  // Converts to the function that it is assigned to.
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };
  Symbol find(const std::string& name) const;

  std::string path;
  void* library;
  Code (*global_init)(long) = find("global_init");
  void* (*easy_init)() = find("easy_init");
  void (*easy_cleanup)(void*) = find("easy_cleanup");
  Code (*easy_setopt)(void*, Option, ...) = find("easy_setopt");
  Code (*easy_getinfo)(void*, Info, ...) = find("easy_getinfo");
  int (*easy_header)(void*, const char*, size_t, unsigned, int, Header**) = find("easy_header");
  const char* (*easy_strerror)(Code) = find("easy_strerror");
  void* (*slist_append)(void*, const char*) = find("slist_append");
  void (*slist_free_all)(void*) = find("slist_free_all");
  void* (*multi_init)() = find("multi_init");
  int (*multi_setopt)(void*, MultiOption, ...) = find("multi_setopt");
  int (*multi_add_handle)(void*, void*) = find("multi_add_handle");
  int (*multi_remove_handle)(void*, void*) = find("multi_remove_handle");
  int (*multi_socket_action)(void*, int, int, int*) = find("multi_socket_action");
  Message* (*multi_info_read)(void*, int*) = find("multi_info_read");
  void* (*url)() = find("url");
  void (*url_cleanup)(void*) = find("url_cleanup");
  int (*url_set)(void*, UrlPart, const char*, unsigned) = find("url_set");
  int (*url_get)(void*, UrlPart, char**, unsigned) = find("url_get");
  void (*free)(void*) = find("free");
};

using CurlHandle = std::unique_ptr<void, void (*)(void*)>;

// `library` is libcurl, or is linked to it. Only the first call that succeeds counts. Throws
// std::runtime_error.
void load_curl(const std::string& library);
const Curl& curl();

// Held by the client's thread while it runs transfers. A fork waits for it, so that the child
// inherits none of OpenSSL's locks, and so does exit, which frees OpenSSL's tables.
std::mutex& transfers_mutex();

}  // namespace fastread
