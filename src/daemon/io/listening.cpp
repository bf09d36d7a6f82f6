#include "daemon/io/listening.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <bit>
#include <expected>
#include <thread>

#include "base/text.hpp"

namespace ternmq::host {
namespace {

// Large enough for either family.
struct SocketAddress {
  sockaddr_in6 storage{};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  [[nodiscard]] int family() const { return storage.sin6_family; }
  // Both families keep the port in the same place.
  void set_port(std::uint16_t port) { storage.sin6_port = htons(port); }

  [[nodiscard]] Endpoint endpoint() const {
    // Where IPv6 has its flow label, IPv4 has its address.
    const Address address = family() == AF_INET
                                ? Address::v4(std::bit_cast<std::array<std::uint8_t, 4>>(storage.sin6_flowinfo))
                                : std::bit_cast<Address>(storage.sin6_addr);
    return {address, ntohs(storage.sin6_port)};
  }
};
static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port) &&
              offsetof(sockaddr_in, sin_addr) == offsetof(sockaddr_in6, sin6_flowinfo));

struct Candidate {
  SocketAddress address;
  bool is_optional;  // An IPv6 address that the configuration does not name. The machine may lack IPv6.
};

std::expected<std::vector<Candidate>, std::string> resolve(const std::string& host, config::Family family) {
  constexpr std::array families{AF_UNSPEC, AF_INET, AF_INET6};
  const bool is_loopback = host == config::loopback_host;
  const addrinfo hints{.ai_flags = is_loopback ? 0 : AI_PASSIVE,
                       .ai_family = families[static_cast<std::size_t>(family)],
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.empty() || is_loopback ? nullptr : host.c_str(), "0", &hints, &found)) {
    return std::unexpected(gai_strerror(error));
  }
  std::vector<Candidate> candidates;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    SocketAddress address{.size = std::min<socklen_t>(entry->ai_addrlen, sizeof(sockaddr_in6))};
    std::memcpy(&address.storage, entry->ai_addr, address.size);
    const auto is_same = [&](const Candidate& it) {
      return it.address.endpoint().address == address.endpoint().address;
    };
    if (std::ranges::none_of(candidates, is_same)) {
      candidates.push_back(
          {address, address.family() == AF_INET6 && family == config::Family::both && (host.empty() || is_loopback)});
    }
  }
  freeaddrinfo(found);
  std::ranges::sort(candidates, {}, [](const Candidate& it) { return it.address.family(); });
  return candidates;
}

bool switch_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  return setsockopt(socket.get(), level, option, &on, sizeof(on)) == 0;
}

// Retries for a moment: the kernel frees a killed broker's io_uring, and so its sockets, after the process ends.
template <typename Bind>
bool bind_with_retries(Bind bind) {
  for (int tries = 1; !bind(); ++tries) {
    if (errno != EADDRINUSE || tries == 10) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
  }
  return true;
}

// Fills in the port, if it was 0. An error is an errno. Accepted sockets inherit the options.
std::expected<std::vector<Descriptor>, int> listen_on(SocketAddress& address, const std::string& interface,
                                                      std::uint32_t count, bool tcp_nodelay) {
  std::vector<Descriptor> sockets;
  while (sockets.size() < count) {
    Descriptor socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    // The first socket sets SO_REUSEPORT only after binding, so a second broker gets an error, not half the clients.
    const bool is_open =
        socket && switch_on(socket, SOL_SOCKET, SO_REUSEADDR) && switch_on(socket, SOL_SOCKET, SO_KEEPALIVE) &&
        (!tcp_nodelay || switch_on(socket, IPPROTO_TCP, TCP_NODELAY)) &&
        (address.family() != AF_INET6 || switch_on(socket, IPPROTO_IPV6, IPV6_V6ONLY)) &&
        (interface.empty() || setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                                         static_cast<socklen_t>(interface.size())) == 0) &&
        (sockets.empty() || switch_on(socket, SOL_SOCKET, SO_REUSEPORT)) &&
        bind_with_retries([&] { return ::bind(socket.get(), address.get(), address.size) == 0; }) &&
        (count == 1 || switch_on(socket, SOL_SOCKET, SO_REUSEPORT)) && ::listen(socket.get(), UINT16_MAX) == 0 &&
        getsockname(socket.get(), address.get(), &address.size) == 0;
    if (!is_open) {
      return std::unexpected(errno);
    }
    sockets.push_back(std::move(socket));
  }
  return sockets;
}

// An error is an errno.
std::expected<Descriptor, int> listen_on_path(const std::string& path, mode_t mode) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() > config::socket_path_bytes_max) {
    return std::unexpected(ENAMETOOLONG);
  }
  std::ranges::copy(path, std::begin(address.sun_path));
  const auto* const name = reinterpret_cast<const sockaddr*>(&address);
  const auto is_left_over = [&] {
    struct stat facts{};
    const Descriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    return lstat(path.c_str(), &facts) == 0 && S_ISSOCK(facts.st_mode) &&
           ::connect(probe.get(), name, sizeof(address)) != 0 && errno == ECONNREFUSED;
  };
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool is_bound = socket && bind_with_retries([&] {
                          if (is_left_over()) {
                            ::unlink(path.c_str());
                          }
                          return ::bind(socket.get(), name, sizeof(address)) == 0;
                        });
  // Setting the mode after bind is safe, since nobody can connect before listen.
  if (!is_bound || ::chmod(path.c_str(), mode) != 0 || ::listen(socket.get(), UINT16_MAX) != 0) {
    return std::unexpected(errno);
  }
  return socket;
}

std::string advice_for(int error) {
  switch (error) {
    case EADDRINUSE:
      return "stop the program that has this port (ss -ltnp names it), or choose another port";
    case EACCES:
      return "a port below 1024 needs root or CAP_NET_BIND_SERVICE";
    case ENODEV:
      return "name one of this machine's interfaces, as ip link lists them";
    default:
      return "use one of this machine's addresses";
  }
}

}  // namespace

std::vector<Port> open_ports(const config::Config& config, std::uint32_t shard_count, config::Report& report) {
  std::vector<Port> ports;
  for (std::size_t index = 0; index < config.listeners.size(); ++index) {
    const config::Listener& listener = config.listeners[index];
    if (!listener.path.empty()) {
      continue;
    }
    auto port = static_cast<std::uint16_t>(listener.port);
    for (const std::string& host : listener.bind.empty() ? std::vector<std::string>{""} : listener.bind) {
      auto candidates = resolve(host, listener.family);
      if (!candidates) {
        report.error(listener.source, fmt::format("cannot resolve {}: {}", quote(host), candidates.error()),
                     advice_for(EADDRNOTAVAIL));
        continue;
      }
      for (auto& [address, is_optional] : *candidates) {
        address.set_port(port);
        if (auto sockets = listen_on(address, listener.interface, shard_count, config.server.tcp_nodelay)) {
          ports.push_back({static_cast<ListenerIndex>(index), address.endpoint(), std::move(*sockets)});
          port = address.endpoint().port;
        } else if (!is_optional || (sockets.error() != EAFNOSUPPORT && sockets.error() != EADDRNOTAVAIL)) {
          report.error(
              listener.source,
              fmt::format("cannot listen on {}: {}", to_string(address.endpoint()), error_text(sockets.error())),
              advice_for(sockets.error()));
          break;
        }
      }
    }
  }
  return ports;
}

void open_unix_sockets(const config::Config& config, std::uint32_t shard_count, std::vector<Port>& ports,
                       config::Report& report) {
  for (std::size_t index = 0; index < config.listeners.size(); ++index) {
    const config::Listener& listener = config.listeners[index];
    if (listener.path.empty()) {
      continue;
    }
    const auto socket = listen_on_path(listener.path, listener.is_control ? 0600 : 0666);
    if (!socket) {
      report.error(
          listener.source, fmt::format("cannot listen on {}: {}", quote(listener.path), error_text(socket.error())),
          socket.error() == EADDRINUSE ? "stop the program that has this socket, or choose another path"
                                       : "choose a short path in a directory that the broker's user can write");
      continue;
    }
    Port& port = ports.emplace_back(Port{.listener = static_cast<ListenerIndex>(index), .path = listener.path});
    while (port.sockets.size() < shard_count) {
      port.sockets.emplace_back(fcntl(socket->get(), F_DUPFD_CLOEXEC, 0));
    }
  }
}

void release_ports(const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (!port.path.empty()) {
      ::unlink(port.path.c_str());
    }
    for (const Descriptor& socket : port.sockets) {
      ::shutdown(socket.get(), SHUT_RDWR);
    }
  }
}

std::optional<Endpoint> remote_of(int socket) {
  // Unlike getpeername, this still answers for a sensor that has sent its message and reset the stream. It refuses a
  // size larger than the address.
  for (const socklen_t size : {socklen_t{sizeof(sockaddr_in6)}, socklen_t{sizeof(sockaddr_in)}}) {
    SocketAddress address{.size = size};
    if (getsockopt(socket, SOL_SOCKET, SO_PEERNAME, address.get(), &address.size) == 0) {
      return address.family() == AF_UNIX ? Endpoint{} : address.endpoint();
    }
  }
  // An emulated Linux may lack that option.
  if (SocketAddress address; getpeername(socket, address.get(), &address.size) == 0 && address.family() != AF_UNIX) {
    return address.endpoint();
  }
  int family = 0;
  socklen_t size = sizeof(family);
  const bool is_unix = getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family == AF_UNIX;
  return is_unix ? std::optional(Endpoint{}) : std::nullopt;
}

}  // namespace ternmq::host
