// Serves a folder's files as an object store would: each reply begins after a delay, and each
// connection has a limited rate. It trusts its clients, which are the benchmark's.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <thread>

namespace {

using Seconds = std::chrono::duration<double>;

constexpr long kPieceBytes = 256 << 10;  // sent at once
constexpr double kSlowFactor = 10;

struct Settings {
  double latency_seconds;
  double bytes_per_second;
  double slow_share;
};

// The head of the next request, or nothing once the client has gone.
std::string receive(int connection) {
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    char piece[4096];
    const ssize_t bytes = read(connection, piece, sizeof piece);
    if (bytes <= 0) return "";
    head.append(piece, bytes);
  }
  return head;
}

void send_text(int connection, const std::string& text, bool more) {
  send(connection, text.data(), text.size(), more ? MSG_MORE : 0);
}

void reply(int connection, const std::string& request, double bytes_per_second) {
  const size_t name = request.find('/') + 1;
  const int file = open(request.substr(name, request.find(' ', name) - name).c_str(), O_RDONLY);
  struct stat status;
  if (fstat(file, &status) != 0) {
    return send_text(connection, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", false);
  }
  long first = 0, last = status.st_size - 1;
  std::string head = "HTTP/1.1 200 OK";
  if (const char* range = strcasestr(request.c_str(), "\nRange: bytes=")) {
    std::sscanf(std::strchr(range, '='), "=%ld-%ld", &first, &last);
    if (first < 0) first = std::max(0L, status.st_size + first);
    last = std::min(last, status.st_size - 1);
    head = "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes " + std::to_string(first) + '-' +
           std::to_string(last) + '/' + std::to_string(status.st_size);
  }
  const bool has_body = request.starts_with("GET") && first <= last;
  send_text(connection,
            head + "\r\nAccept-Ranges: bytes\r\nETag: \"" + std::to_string(status.st_mtime) +
                "\"\r\nContent-Length: " + std::to_string(last + 1 - first) + "\r\n\r\n",
            has_body);
  const auto began = std::chrono::steady_clock::now();
  for (off_t at = first; has_body && at <= last;) {
    const long bytes = std::min(kPieceBytes, last + 1 - at);
    std::this_thread::sleep_until(began + Seconds((at - first) / bytes_per_second));
    if (sendfile(connection, file, &at, bytes) <= 0) break;
  }
  close(file);
}

void converse(int connection, Settings settings, unsigned seed) {
  const int yes = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  std::mt19937 generator(seed);
  std::bernoulli_distribution is_slow(settings.slow_share);
  for (std::string request; !(request = receive(connection)).empty();) {
    const double factor = is_slow(generator) ? kSlowFactor : 1;
    std::this_thread::sleep_for(Seconds(settings.latency_seconds * factor));
    reply(connection, request, settings.bytes_per_second);
  }
  close(connection);
}

}  // namespace

// Serves the working directory until the process ends. SIGPIPE must be ignored.
extern "C" void serve(int listener, double latency_seconds, double bytes_per_second,
                      double slow_share) {
  const Settings settings{latency_seconds, bytes_per_second, slow_share};
  for (unsigned seed = 0;; ++seed) {
    const int connection = accept(listener, nullptr, nullptr);
    if (connection >= 0) std::thread(converse, connection, settings, seed).detach();
  }
}
