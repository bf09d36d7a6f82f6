// The broker on one CPU, without I/O: events and the time go in, and calls to the Machine come out.
#pragma once
#include <memory>
#include <optional>
#include <span>

#include "base/address.hpp"
#include "base/log.hpp"
#include "broker/model/drop_reason.hpp"
#include "platform/crypto.hpp"

namespace ternmq::broker {

class SharedState;
struct ShardParts;

// A turn is `begin_turn`, any events, then `end_turn`. All calls come from one thread.
// The machine must drop the buffers that it still holds before the shard is destroyed.
class Shard : Pinned {
 public:
  Shard(SharedState& shared, ShardIndex index, Machine& machine, Crypto& crypto, LogSink& log);
  ~Shard();

  // May be called again within a turn, to bring the time up to date.
  void begin_turn(Now now);
  // Does the turn's remaining work, and flushes. The next turn is due at the time returned, or at the next event.
  [[nodiscard]] RunTime end_turn();
  // Call this before waiting for events, and do not wait if it is false.
  [[nodiscard]] bool may_sleep();

  // Whether the address may connect and there is room. For a machine that can ask before it allocates any state.
  [[nodiscard]] bool admits(ListenerIndex listener, const Endpoint& remote);
  // Under overload, these tell the machine to accept no connections for now: none at all, or none from this address.
  [[nodiscard]] bool is_crowded(ListenerIndex listener) const;
  [[nodiscard]] bool is_source_over_share(ListenerIndex listener, const Endpoint& remote);
  // Nothing if the connection is refused: the machine then closes it.
  [[nodiscard]] std::optional<ConnectionId> on_accepted(ListenerIndex listener, const Endpoint& remote, Socket socket);
  // Nothing if the connection is no longer wanted: the machine then closes it.
  [[nodiscard]] std::optional<ConnectionId> on_dialed(DialId id, const Endpoint& remote, Socket socket);
  void on_dial_failed(DialId id, std::string_view why);
  // Optional: loads the state of connections that are about to receive into the CPU's cache.
  void expect_input(std::span<const ConnectionId> connections);
  // The bytes are borrowed for the call.
  void on_received(ConnectionId connection, Bytes bytes);
  // The peer has finished, or the stream has failed.
  void on_receiving_ended(ConnectionId connection);
  void on_sent(ConnectionId connection, bool succeeded);
  void on_detached(ConnectionId connection, DetachedSocket socket);

  // Call it on every shard, and keep running turns until `has_stopped`, which takes at most four seconds.
  void stop();
  [[nodiscard]] bool has_stopped() const;

  [[nodiscard]] DropCounts drops() const;
  [[nodiscard]] std::size_t filter_node_count() const;

 private:
  void poll_store();
  void read_channel();
  void fire_timers();
  [[nodiscard]] RunTime next_deadline();
  [[nodiscard]] bool has_own_work();

  std::unique_ptr<ShardParts> parts_;
  bool has_opened_ = false;
};

}  // namespace ternmq::broker
