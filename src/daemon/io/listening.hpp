// Opens the listeners' sockets.
#pragma once
#include <optional>
#include <vector>

#include "config/model/config.hpp"
#include "daemon/os/descriptor.hpp"
#include "platform/machine.hpp"

namespace ternmq::host {

// One address of one listener. Each shard has a socket of its own, and the kernel spreads connections over them.
struct Port {
  ListenerIndex listener = 0;
  Endpoint local;
  std::vector<Descriptor> sockets;
  std::string path;  // Of a Unix socket, which all shards share.
};

std::vector<Port> open_ports(const config::Config& config, std::uint32_t shard_count, config::Report& report);
// Call after dropping privileges, so that the broker's user owns the socket files.
void open_unix_sockets(const config::Config& config, std::uint32_t shard_count, std::vector<Port>& ports,
                       config::Report& report);

// Frees the ports at once. Closing would not: an io_uring holds its sockets until the kernel has torn it down.
void release_ports(const std::vector<Port>& ports);

// Nothing if the connection is already gone.
std::optional<Endpoint> remote_of(int socket);

}  // namespace ternmq::host
