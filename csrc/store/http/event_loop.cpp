#include "store/http/event_loop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace fastread {
namespace {

// libcurl's numbers.
constexpr int kIn = 1, kOut = 2, kError = 4, kRemove = 4, kTimerSocket = -1;

constexpr std::chrono::milliseconds kLongestWait(60'000);

}  // namespace

EventLoop::EventLoop(size_t kept_connections) {
  if (pipe(wake_pipe_) != 0) throw std::system_error(errno, std::generic_category());
  for (const int end : wake_pipe_) {
    fcntl(end, F_SETFL, O_NONBLOCK);
    fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  watched_[wake_pipe_[0]] = POLLIN;
  multi_ = curl().multi_init();
  if (!multi_) throw std::bad_alloc();
  curl().multi_setopt(multi_, Curl::kMaxConnects, static_cast<long>(kept_connections));
  curl().multi_setopt(multi_, Curl::kSocketFunction, &watch);
  curl().multi_setopt(multi_, Curl::kSocketData, this);
  curl().multi_setopt(multi_, Curl::kTimerFunction, &set_timer);
  curl().multi_setopt(multi_, Curl::kTimerData, this);
}

void EventLoop::add(void* easy) {
  if (curl().multi_add_handle(multi_, easy) != 0) throw std::bad_alloc();
}

void EventLoop::remove(void* easy) { curl().multi_remove_handle(multi_, easy); }

int EventLoop::watch(void*, int socket, int what, void* self, void*) noexcept {
  auto& watched = static_cast<EventLoop*>(self)->watched_;
  if (what == kRemove) {
    watched.erase(socket);
  } else {
    watched[socket] = (what & kIn ? POLLIN : 0) | (what & kOut ? POLLOUT : 0);
  }
  return 0;
}

int EventLoop::set_timer(void*, long milliseconds, void* self) noexcept {
  static_cast<EventLoop*>(self)->timer_ =
      milliseconds < 0 ? Clock::time_point::max()
                       : Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

void EventLoop::wait(Clock::time_point deadline) {
  polled_.clear();
  for (const auto& [socket, events] : watched_) polled_.push_back({socket, events, 0});
  const auto now = Clock::now();
  const auto left = std::clamp(std::min(deadline, timer_), now, now + kLongestWait) - now;
  poll(polled_.data(), polled_.size(), std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

void EventLoop::wake() {
  [[maybe_unused]] const bool already_full = write(wake_pipe_[1], "", 1) < 0;
}

void EventLoop::advance() {
  for (const pollfd& polled : polled_) {
    if (!polled.revents) continue;
    if (polled.fd == wake_pipe_[0]) {
      for (char bytes[64]; read(polled.fd, bytes, sizeof bytes) == sizeof bytes;) continue;
    } else {
      act(polled.fd, (polled.revents & (POLLIN | POLLHUP) ? kIn : 0) |
                         (polled.revents & POLLOUT ? kOut : 0) |
                         (polled.revents & (POLLERR | POLLNVAL) ? kError : 0));
    }
  }
  if (timer_ <= Clock::now()) {
    timer_ = Clock::time_point::max();
    act(kTimerSocket, 0);
  }
}

void EventLoop::act(int socket, int events) {
  int running = 0;
  curl().multi_socket_action(multi_, socket, events, &running);
}

std::optional<EventLoop::Ended> EventLoop::next_ended() {
  int queued = 0;
  const Curl::Message* message = curl().multi_info_read(multi_, &queued);
  if (!message) return std::nullopt;
  Ended ended{nullptr, message->result};
  curl().easy_getinfo(message->easy, Curl::kOwner, &ended.owner);
  return ended;
}

}  // namespace fastread
