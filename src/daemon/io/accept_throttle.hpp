// Under overload, leaves new connections to the kernel, which drops their SYNs at no cost to the shard.
#pragma once
#include <sys/socket.h>

#include <algorithm>

#include "broker/shard.hpp"
#include "daemon/io/listening.hpp"

namespace ternmq::host {

// One for each of a shard's listening sockets.
class AcceptThrottle {
 public:
  AcceptThrottle(const Port& port, ShardIndex shard) : port_(&port), socket_(port.sockets[shard].get()) {}

  [[nodiscard]] int socket() const { return socket_; }

  // Gives the connection to the shard, unless its source address already has its share of pending logins.
  [[nodiscard]] std::optional<ConnectionId> admit(broker::Shard& shard, int accepted, Socket socket) {
    const std::optional<Endpoint> remote = remote_of(accepted);
    if (remote && is_per_shard_socket() && shard.is_source_over_share(port_->listener, *remote)) {
      ++recent_refusals_;
      return std::nullopt;
    }
    return remote ? shard.on_accepted(port_->listener, *remote, socket) : std::nullopt;
  }

  // Pauses or resumes accepting, and shortens the listen backlog while paused. Returns when to call it again.
  RunTime end_turn(const broker::Shard& shard, RunTime now, bool has_work) {
    recent_refusals_ = has_work ? std::max(recent_refusals_ - refusals_per_turn, 0) : 0;
    is_open_ = !is_per_shard_socket() || (recent_refusals_ == 0 && !shard.is_crowded(port_->listener));
    if (!is_open_ && std::exchange(restore_backlog_at_, now + std::chrono::seconds{1}) == never) {
      ::listen(socket_, short_backlog);
    } else if (now >= restore_backlog_at_) {
      restore_backlog_at_ = never;
      ::listen(socket_, UINT16_MAX);
    }
    return is_open_ ? restore_backlog_at_ : now + std::chrono::milliseconds{100};
  }

  [[nodiscard]] bool is_open() const { return is_open_; }

 private:
  static constexpr int short_backlog = 16;
  // Accepting and closing costs a few per cent of a handshake, and a turn does about one handshake.
  static constexpr int refusals_per_turn = 2;

  [[nodiscard]] bool is_per_shard_socket() const { return port_->path.empty(); }

  const Port* port_;
  int socket_;
  int recent_refusals_ = 0;
  bool is_open_ = true;
  RunTime restore_backlog_at_ = never;
};

}  // namespace ternmq::host
