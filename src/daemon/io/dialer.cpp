#include "daemon/io/dialer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include <expected>
#include <mutex>
#include <thread>

#include "daemon/io/listening.hpp"

namespace ternmq::host {
namespace {

constexpr timeval connect_timeout{.tv_sec = 7};
constexpr int addresses_max = 4;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

std::expected<Addresses, std::string> look_up(const std::string& host, std::uint16_t port, int family) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return std::unexpected(gai_strerror(error));
  }
  return Addresses(found, freeaddrinfo);
}

Dialer::DialResult connect_to(DialId id, const std::string& host, std::uint16_t port, const std::string& source) {
  const auto sources = source.empty() ? Addresses(nullptr, freeaddrinfo) : look_up(source, 0, AF_UNSPEC);
  if (!sources) {
    return {.id = id, .failure = fmt::format("cannot connect from {} ({})", source, sources.error())};
  }
  const addrinfo* const local = sources->get();
  const auto remotes = look_up(host, port, local != nullptr ? local->ai_family : AF_UNSPEC);
  if (!remotes) {
    return {.id = id, .failure = fmt::format("cannot resolve its host name ({})", remotes.error())};
  }
  const addrinfo* found = remotes->get();
  std::string failure;
  const int on = 1;
  for (int tried = 0; found != nullptr && tried < addresses_max; found = found->ai_next, ++tried) {
    Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket && local != nullptr && ::bind(socket.get(), local->ai_addr, local->ai_addrlen) != 0) {
      return {.id = id, .failure = fmt::format("cannot connect from {} ({})", source, error_text())};
    }
    const auto limit_sending = [&](timeval limit) {
      return setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) == 0;
    };
    if (socket && setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
        limit_sending(connect_timeout) && ::connect(socket.get(), found->ai_addr, found->ai_addrlen) == 0 &&
        limit_sending({})) {
      const Endpoint remote = remote_of(socket.get()).value_or(Endpoint{});
      return {id, std::move(socket), remote};
    }
    failure = error_text(errno == EINPROGRESS ? ETIMEDOUT : errno);
  }
  return {.id = id, .failure = failure};
}

}  // namespace

struct Dialer::ResultQueue {
  void post(DialResult outcome) {
    const std::scoped_lock lock(mutex);
    outcomes.push_back(std::move(outcome));
    eventfd_write(wake_event.get(), 1);
  }

  Descriptor wake_event;
  std::mutex mutex;
  std::vector<DialResult> outcomes;
};

Dialer::Dialer(const Descriptor& wake_event) : result_queue_(std::make_shared<ResultQueue>()) {
  result_queue_->wake_event = Descriptor(fcntl(wake_event.get(), F_DUPFD_CLOEXEC, 0));
}

void Dialer::dial(DialId id, const std::string& host, std::uint16_t port, const std::string& source) {
  try {
    std::thread([result_queue = result_queue_, id, host, port, source] {
      result_queue->post(connect_to(id, host, port, source));
    }).detach();
  } catch (const std::system_error& error) {
    result_queue_->post({.id = id, .failure = fmt::format("cannot start a thread ({})", error.what())});
  }
}

std::vector<Dialer::DialResult> Dialer::take_outcomes() {
  const std::scoped_lock lock(result_queue_->mutex);
  return std::exchange(result_queue_->outcomes, {});
}

}  // namespace ternmq::host
