// Serves some bytes on loopback, badly: of its replies some are refusals, and some are cut, partial
// or late. /moved redirects, /expired is forbidden, and any other path has the bytes.
//
// Ownership: it borrows the bytes, and joins its threads. Threads: url() is for any.
#pragma once

#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <sys/socket.h>

#include <atomic>
#include <cstdio>
#include <list>
#include <span>
#include <string>
#include <thread>

#include "os/handles.h"

namespace fastread {

class WebServer {
 public:
  explicit WebServer(std::span<const std::byte> bytes)
      : body_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    REQUIRE(bind(listener_.number(), address, size) == 0);
    REQUIRE(getsockname(listener_.number(), address, &size) == 0);
    REQUIRE(listen(listener_.number(), SOMAXCONN) == 0);
    acceptor_ = std::thread([this] {
      for (int socket; (socket = accept(listener_.number(), nullptr, nullptr)) >= 0;) {
        connections_.emplace_back(socket, std::thread(&WebServer::serve, this, socket));
      }
    });
  }

  ~WebServer() {
    shutdown(listener_.number(), SHUT_RDWR);
    acceptor_.join();
    for (auto& [socket, thread] : connections_) {
      shutdown(socket.number(), SHUT_RDWR);
      thread.join();
    }
  }

  std::string url(const std::string& path) const {
    return "http://127.0.0.1:" + std::to_string(ntohs(address_.sin_port)) + path;
  }

 private:
  void serve(int socket) {
    std::string request;
    char buffer[1024];
    for (ssize_t got; (got = recv(socket, buffer, sizeof buffer, 0)) > 0;) {
      if (!request.append(buffer, got).ends_with("\r\n\r\n")) continue;
      const int number = ++requests_;
      const std::string whole = answer(std::exchange(request, ""), number);
      if (number % 17 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
      const bool is_cut = number % 13 == 0;
      send(socket, whole.data(), whole.size() - is_cut, MSG_NOSIGNAL);
      if (is_cut) break;
    }
    shutdown(socket, SHUT_RDWR);
  }

  std::string answer(const std::string& request, int number) const {
    if (request.starts_with("GET /moved")) return reply("302 Found\r\nLocation: /data", "moved");
    if (request.starts_with("GET /expired")) return reply("403 Forbidden", "expired");
    if (number % 11 == 0) return reply("503 Slow Down", "busy");
    const size_t range = request.find("Range: ");
    if (range == request.npos) return reply("200 OK", body_);
    size_t first = 0, last = body_.size() - 1;
    std::sscanf(&request[range], "Range: bytes=%zu-%zu", &first, &last);
    if (number % 7 == 0) last = (first + last) / 2;
    return reply("206 Partial Content\r\nContent-Range: bytes " + std::to_string(first) + '-' +
                     std::to_string(last) + '/' + std::to_string(body_.size()),
                 body_.substr(first, last - first + 1));
  }

  static std::string reply(const std::string& head, std::string_view body) {
    const std::string length = std::to_string(body.size());
    return ("HTTP/1.1 " + head + "\r\nETag: \"1\"\r\nContent-Length: " + length + "\r\n\r\n")
        .append(body);
  }

  const std::string_view body_;
  const Descriptor listener_{socket(AF_INET, SOCK_STREAM, 0)};
  sockaddr_in address_{};
  std::atomic<int> requests_ = 0;
  std::list<std::pair<Descriptor, std::thread>> connections_;
  std::thread acceptor_;
};

}  // namespace fastread
