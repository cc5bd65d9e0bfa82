// libcurl's transfers and kept connections, driven by poll().
//
// libcurl's own loop visits every transfer at each turn; this one only those whose socket is ready.
//
// Ownership: it borrows the handles that are added. It is never destroyed, so a forked child
// leaves its parent's connections alone. Threads: one, but wake() may be called from any.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <unordered_map>
#include <vector>

#include "store/http/curl.h"

namespace fastread {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class EventLoop {
 public:
  struct Ended {
    void* owner;  // the handle's Curl::kPrivate
    Curl::Code code;
  };

  // Throws std::system_error.
  explicit EventLoop(size_t kept_connections);
  EventLoop(const EventLoop&) = delete;

  void add(void* easy);
  void remove(void* easy);

  // Until there is something to advance, wake() is called or it is `deadline`. Calls no libcurl.
  void wait(Clock::time_point deadline);
  void wake();
  void advance();
  std::optional<Ended> next_ended();

 private:
  static int watch(void* easy, int socket, int what, void* self, void*) noexcept;
  static int set_timer(void* multi, long milliseconds, void* self) noexcept;
  void act(int socket, int events);

  int wake_pipe_[2];
  void* multi_;
  std::unordered_map<int, short> watched_;  // each socket's events
  std::vector<pollfd> polled_;
  Clock::time_point timer_ = Clock::time_point::max();
};

}  // namespace fastread
