// An HTTP server on a free loopback port, which answers one request at a time with set bytes.
#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/system/files/io.hpp"

namespace testing {

// Whether it comes to hold within a minute.
template <class Condition>
bool soon(const Condition& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries) {
    usleep(10'000);
  }
  return condition();
}

// Binds to 127.0.0.HOST, on a free port unless one is given. Returns both, as in "127.0.0.1:40000".
inline std::string bind_to_loopback(const plugbench::Descriptor& socket, uint32_t host = 1,
                                    uint16_t port = 0) {
  sockaddr_in place{AF_INET, htons(port), {htonl(INADDR_LOOPBACK - 1 + host)}};
  socklen_t size = sizeof place;
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  if (bind(socket.get(), generic, size) != 0 || getsockname(socket.get(), generic, &size) != 0) {
    throw std::runtime_error("cannot bind to the loopback interface");
  }
  return "127.0.0." + std::to_string(host) + ":" + std::to_string(ntohs(place.sin_port));
}

struct Reply {
  std::string body;
  std::string status = "200 OK";
  std::string headers;  // each ends in CRLF. Without a length, the body ends with the connection
  bool stalls = false;  // after the body, until the client leaves
  bool takes_ranges = false;
};

class Server {
 public:
  explicit Server(uint32_t host = 1, uint16_t port = 0)
      : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    address_ = "http://" + bind_to_loopback(listener_, host, port);
    if (listen(listener_.get(), 64) != 0) {
      throw std::runtime_error("cannot listen on the loopback interface");
    }
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (readable(listener_.get(), stop)) {
        const plugbench::Descriptor client(
            accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        answer(client.get(), stop);
      }
    });
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  // `path` may start with "GET " or "HEAD ", and is then for that method alone.
  void serve(const std::string& path, const Reply& reply) {
    const std::lock_guard lock(mutex_);
    replies_[path] = reply;
  }

  // The requests since the last call, each with its headers.
  std::vector<std::string> take_log() {
    const std::lock_guard lock(mutex_);
    return std::exchange(log_, {});
  }

  std::atomic<int> requests = 0;
  std::atomic<bool> stalling = false;

 private:
  static bool readable(int socket, const std::stop_token& stop) {
    pollfd watched{socket, POLLIN, 0};
    while (!stop.stop_requested() && poll(&watched, 1, 10) <= 0) {
    }
    return !stop.stop_requested();
  }

  Reply reply_to(const std::string& request) {
    const size_t start = request.find(' ') + 1;
    const std::lock_guard lock(mutex_);
    log_.push_back(request);
    const std::string asked = request.substr(0, request.find(' ', start));
    const auto found = replies_.find(replies_.contains(asked) ? asked : asked.substr(start));
    return found != replies_.end() ? found->second : Reply{"<html>no</html>", "404 Not Found"};
  }

  void answer(int client, const std::stop_token& stop) {
    std::string request;
    while (!request.ends_with("\r\n\r\n")) {
      std::array<char, 1024> block{};
      const ssize_t count = readable(client, stop) ? read(client, block.data(), block.size()) : 0;
      if (count <= 0) {
        return;
      }
      request.append(block.data(), static_cast<size_t>(count));
    }
    ++requests;
    Reply reply = reply_to(request);
    const std::string range = "Range: bytes=";
    if (const size_t at = request.find(range); reply.takes_ranges && at != std::string::npos) {
      const size_t first = std::stoul(request.substr(at + range.size()));
      reply.status = "206 Partial Content";
      reply.headers += "Content-Range: bytes " + std::to_string(first) + "-" +
                       std::to_string(reply.body.size() - 1) + "/" +
                       std::to_string(reply.body.size()) + "\r\n";
      reply.body.erase(0, first);
    }
    const std::string bytes = "HTTP/1.1 " + reply.status + "\r\nConnection: close\r\n" +
                              reply.headers + "\r\n" + reply.body;
    send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (reply.stalls) {
      stalling = true;
      readable(client, stop);
      stalling = false;
    }
  }

  plugbench::Descriptor listener_;
  std::string address_;
  std::mutex mutex_;
  std::map<std::string, Reply> replies_;
  std::vector<std::string> log_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace testing
