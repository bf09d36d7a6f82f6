#include "broker/bridge/bridges.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"
#include "config/validate/bridge_rules.hpp"
#include "mqtt/client_side.hpp"

namespace ternmq::broker {
namespace {

using config::Bridge;
using config::BridgeTopic;
using config::Direction;
using mqtt::PacketType;
using std::chrono::seconds;

constexpr std::size_t connack_bytes_max = 64 * kib;
// A connection that ends sooner counts as a failed attempt, so the retry delay keeps growing.
constexpr seconds link_stable_after{10};
constexpr std::uint8_t unknown_version = 1;

std::string session_key_of(const Bridge& bridge) {
  return session_key::make(session_key::bridge_namespace, bridge.name);
}

mqtt::Version version_of(const Bridge& bridge) {
  constexpr std::array versions{mqtt::Version::v31, mqtt::Version::v311, mqtt::Version::v5};
  return versions[std::to_underlying(bridge.version)];
}

// The filters to subscribe to: the local ones for `Direction::out`, and the remote ones for `Direction::in`.
std::map<std::string, mqtt::SubscriptionOptions> bridged_filters(const Bridge& bridge, Direction direction) {
  std::map<std::string, mqtt::SubscriptionOptions> filters;
  for (const BridgeTopic& topic : bridge.topics) {
    if (topic.direction == direction || topic.direction == Direction::both) {
      const std::string filter =
          (direction == Direction::out ? topic.local_prefix : topic.remote_prefix) + topic.filter;
      const bool no_local = !mqtt::split_shared(filter);  // v5 [MQTT-3.8.3-4]
      filters[filter] = {std::max(filters[filter].qos, static_cast<mqtt::Qos>(topic.qos)), no_local, true};
    }
  }
  return filters;
}

// Drops file names and line numbers, so that two versions of the settings compare by content.
Bridge without_locations(Bridge bridge) {
  bridge.source = {};
  for (config::File* const file : {&bridge.password, &bridge.ca, &bridge.certificate, &bridge.key}) {
    *file = {.content = file->content};
  }
  return bridge;
}

}  // namespace

Bridges::Bridges(ShardContext& context, JournalWriter& journal, SessionTable& session_table, ShardChannel& channel,
                 TimeFloor& time_floor, Transport& transport, Router& router, Disconnector& disconnector,
                 SessionManager& sessions, SubscribeHandler& subscribe_handler, SysTopics& sys_topics)
    : context_(context),
      journal_(journal),
      session_table_(session_table),
      channel_(channel),
      time_floor_(time_floor),
      transport_(transport),
      router_(router),
      disconnector_(disconnector),
      sessions_(sessions),
      subscribe_handler_(subscribe_handler),
      sys_topics_(sys_topics),
      topic_mapper_(context.crypto, context.shared.hash) {}

const Bridge& Bridges::settings_of(const Link& link) const { return context_.config.bridges[link.index]; }

Bridges::Link& Bridges::link_of(const Connection& connection) {
  return links_.find(connection.listener - context_.listener_of_bridge(0))->second;
}

const std::string& Bridges::address_of(const Link& link) const {
  const Bridge& bridge = settings_of(link);
  const std::size_t choice = link.failed_attempts % (1 + bridge.fallback.size());
  return choice == 0 ? bridge.address : bridge.fallback[choice - 1];
}

bool Bridges::is_removed_bridge(ListenerIndex listener) const {
  return listener == context_.listener_of_bridge(context_.config.bridges.size());
}

std::optional<ListenerIndex> Bridges::claim_restored(std::string_view key) const {
  if (session_key::namespace_of(key) != session_key::bridge_namespace) {
    return std::nullopt;
  }
  const std::string_view name = session_key::client_id_of(key);
  const auto found = std::ranges::find(context_.config.bridges, name, &Bridge::name);
  if (found == context_.config.bridges.end()) {
    context_.log.print(
        LogLevel::warning,
        "the bridge {} is no longer configured; its queue is kept until it is again, or until management "
        "deletes the session of that name",
        quote(name));
  }
  return context_.listener_of_bridge(static_cast<std::size_t>(found - context_.config.bridges.begin()));
}

void Bridges::start() {
  has_started_ = true;
  for (std::size_t index = 0; index < context_.config.bridges.size(); ++index) {
    if (context_.shared.home_of(session_key_of(context_.config.bridges[index])) == context_.self) {
      Link& link = links_[index] = {.index = index};
      if (settings_of(link).queue_while_down) {
        session_of(link);
      }
      notify(link, "0");
      set_due(link, context_.now.run);
    }
  }
  context_.everyone.for_each([&](ShardIndex shard) { channel_.send(shard, msg::ShardReady{}); });
}

// Creates the session if needed: an admin command may have deleted it since the last call.
Session& Bridges::session_of(const Link& link) {
  const Bridge& bridge = settings_of(link);
  const Principal principal{bridge.name, context_.listener_of_bridge(link.index), config::Role::service, true};
  Session& session = sessions_.ensure_bridge_session(session_key_of(bridge), principal, bridge.queue_while_down);
  subscribe_handler_.replace_all(session, bridged_filters(bridge, Direction::out));
  return session;
}

void Bridges::renew_sessions() {
  for (const auto& [index, link] : links_) {
    if (settings_of(link).queue_while_down) {
      session_of(link);
    }
  }
}

void Bridges::set_due(Link& link, RunTime due) {
  link.due = due;
  due_ = std::min(due_, due);
}

void Bridges::advance() {
  if (!has_started_ && !context_.config.bridges.empty() && context_.is_recovered) {
    start();
  }
  if (context_.now.run < due_) {
    return;
  }
  due_ = never;
  for (auto& [index, link] : links_) {
    if (link.due > context_.now.run) {
      set_due(link, link.due);
    } else if (Connection* const connection = context_.connections.find(link.connection)) {
      mqtt::encode_pingreq(transport_.output(*connection));
      set_due(link, context_.now.run + seconds{connection->keep_alive_s});
    } else if (!context_.is_open()) {
      set_due(link, context_.now.run + std::chrono::milliseconds{10});
    } else if (!context_.is_stopping) {
      dial(link);
    }
  }
}

void Bridges::apply_config(const config::Config& old) {
  for (auto& [index, link] : links_) {
    if (without_locations(old.bridges[index]) == without_locations(settings_of(link))) {
      continue;
    }
    if (Connection* const connection = context_.connections.find(link.connection)) {
      disconnector_.close_silently(*connection, "its settings have changed");
    }
    link.is_dial_stale = link.due == never;
    link.failed_attempts = link.wait_s = 0;
    link.omits_bridge_flag = false;
    set_due(link, link.is_dial_stale ? never : context_.now.run);
  }
}

void Bridges::dial(Link& link) {
  if (settings_of(link).queue_while_down) {
    session_of(link);
  }
  const std::string_view address = address_of(link);
  link.due = never;
  link.is_dial_stale = false;
  context_.machine.dial(DialId{link.index}, config::host_in(address), config::port_in(address));
}

void Bridges::on_dial_failed(DialId id, std::string_view why) {
  on_down(links_.find(std::to_underlying(id))->second, why);
}

std::optional<ConnectionId> Bridges::on_dialed(DialId id, const Endpoint& remote, Socket socket) {
  Link& link = links_.find(std::to_underlying(id))->second;
  if (link.is_dial_stale || context_.is_stopping) {
    set_due(link, context_.now.run);
    return std::nullopt;
  }
  const bool has_tls = settings_of(link).transport == config::Transport::tls;
  auto tls =
      has_tls ? context_.crypto.connect(link.index, config::host_in(address_of(link)), time_floor_.certificate_time())
              : nullptr;
  if (has_tls && tls == nullptr) {
    on_down(link, "there is no memory for a TLS handshake");
    return std::nullopt;
  }
  Connection& connection =
      transport_.open_outgoing(*this, context_.listener_of_bridge(link.index), remote, socket, std::move(tls));
  link.connection = connection.id;
  if (!has_tls) {
    on_ready(connection);
  }
  return connection.id;
}

void Bridges::on_ready(Connection& connection) {
  const Link& link = link_of(connection);
  const Bridge& bridge = settings_of(link);
  const mqtt::Version version = connection.peer.version = version_of(bridge);
  mqtt::Connect connect{
      .protocol = {version, bridge.announce_as_bridge && version != mqtt::Version::v5 && !link.omits_bridge_flag},
      .clean_start = bridge.clean_session,
      .keep_alive_s = static_cast<std::uint16_t>(bridge.keep_alive_s),
      .receive_maximum = static_cast<std::uint16_t>(context_.limits.receive_max),
      .maximum_packet_size = std::min(context_.limits.packet_bytes_max, mqtt::varint_max),
      .session_expiry_s = bridge.clean_session ? 0 : mqtt::session_never_expires,
      .client_id = bridge.client_id,
      .user_name = bridge.user_name,
      .password = to_bytes(bridge.password.content)};
  if (bridge.notify_remote) {
    connect.will = {
        .topic = bridge.notify_topic, .payload = to_bytes("0"), .qos = mqtt::Qos::at_least_once, .retain = true};
  }
  mqtt::encode_connect(transport_.output(connection), connect);
}

std::size_t Bridges::on_input(Connection& connection, Bytes bytes) {
  Link& link = link_of(connection);
  const auto frame = mqtt::next_frame(bytes, connack_bytes_max);
  if (static_cast<PacketType>(bytes.front() >> 4) != PacketType::connack || !frame) {
    disconnector_.close_silently(connection, "the answer is not MQTT; the port may be one for TLS or for WebSockets");
    return 0;
  }
  if (frame->empty()) {
    return 0;
  }
  const auto connack_packet = mqtt::parse_connack(*frame, connection.peer.version);
  if (!connack_packet) {
    disconnector_.close_silently(connection, fmt::format("its CONNACK is malformed: {}", connack_packet.error()->text));
  } else if (connack_packet->code != 0) {
    // Most other brokers reject Mosquitto's bridge flag as an unknown protocol version, so retry without it.
    link.omits_bridge_flag |= connack_packet->code == unknown_version;
    disconnector_.close_silently(connection,
                                 fmt::format("the other broker refused with code {}: {}", connack_packet->code,
                                             mqtt::explain_refusal(connack_packet->code)));
  } else {
    link.remote_connack = connack_packet->connack;
    on_up(link, connection);
  }
  return frame->whole.size();
}

void Bridges::on_up(Link& link, Connection& connection) {
  const Bridge& bridge = settings_of(link);
  const mqtt::Connack& remote_connack = link.remote_connack;
  const std::uint16_t imposed_s = remote_connack.server_keep_alive_s.value_or(0);
  connection.keep_alive_s = imposed_s != 0 ? imposed_s : static_cast<std::uint16_t>(bridge.keep_alive_s);
  connection.peer.packet_bytes_max =
      std::min(remote_connack.maximum_packet_size.value_or(UINT32_MAX), bridge.packet_bytes_max);
  // Before MQTT 5 there is no Receive Maximum, and Mosquitto refuses more than 20 in flight at QoS 2.
  const std::uint32_t window = connection.peer.version == mqtt::Version::v5 ? remote_connack.receive_maximum : 20;
  connection.send_window = static_cast<std::uint16_t>(std::min(window, context_.limits.in_flight_max));

  Session& session = session_of(link);
  if (!remote_connack.session_present) {  // The other broker will use these identifiers for new messages.
    for (const mqtt::PacketId id : std::exchange(session_table_.queues_of(session).awaiting_pubrel, {})) {
      if (session.is_durable) {
        journal_.write(record::Completed{session.stored_as, id});
      }
    }
  }
  subscribe_remote(link, connection, session);
  if (bridge.notify_remote &&
      mqtt::encode_publish_head(
          transport_.output(connection), connection.peer,
          {.topic = bridge.notify_topic, .payload_size = 1, .retain = remote_connack.retain_available})) {
    connection.io_buffers->output.append(to_bytes("1"));
  }
  connection.connect_info = std::make_unique<PendingConnect>(
      PendingConnect{.connect = {.session_expiry_s = bridge.queue_while_down ? mqtt::session_never_expires : 0},
                     .principal = session.name.principal()});
  sessions_.attach(session, connection);
  sys_topics_.note_arrival(connection, remote_connack.session_present);
  connection.connect_info.reset();
  disconnector_.watch_keep_alive(connection);
  subscribe_handler_.send_all_retained(session);

  link.up_since = context_.now.run;
  context_.shared.bridges_up[link.index] += 1;
  set_due(link, context_.now.run + seconds{connection.keep_alive_s});
  context_.log.print(LogLevel::notice, "bridge {}: the link to {} is up", quote(bridge.name), address_of(link));
  notify(link, "1");
}

void Bridges::subscribe_remote(const Link& link, Connection& connection, const Session& session) {
  const auto filters = bridged_filters(settings_of(link), Direction::in);
  std::vector<mqtt::SubscriptionRequest> requests;
  requests.reserve(filters.size());
  for (const auto& [filter, options] : filters) {
    requests.push_back({filter, options});
  }
  if (!requests.empty()) {
    // Use the packet id opposite the in-flight range, to avoid a collision.
    const auto id = static_cast<mqtt::PacketId>((session.last_packet_id + UINT16_MAX / 2) % UINT16_MAX + 1);
    mqtt::encode_subscribe(transport_.output(connection), connection.peer.version, id, requests);
  }
}

const mqtt::Violation* Bridges::on_packet(Connection& connection, const mqtt::Frame& frame) {
  if (frame.type() == PacketType::disconnect) {
    disconnector_.close_silently(connection, fmt::format("the other broker disconnected with the reason {:#04x}",
                                                         frame.body().empty() ? 0 : frame.body().front()));
    return nullptr;
  }
  if (frame.type() != PacketType::suback) {
    return frame.type() == PacketType::pingresp ? nullptr : &mqtt::violation::unexpected_packet;
  }
  auto codes = mqtt::parse_suback(frame, connection.peer.version);
  if (!codes) {
    return codes.error();
  }
  const Bridge& bridge = settings_of(link_of(connection));
  std::size_t at = 0;
  for (const auto& [filter, options] : bridged_filters(bridge, Direction::in)) {
    if (at < codes->size() && mqtt::is_failure(mqtt::Reason{(*codes)[at]})) {
      context_.warn([&, &refused = filter] {
        return fmt::format("bridge {}: the other broker refused the filter {}", quote(bridge.name), quote(refused));
      });
    }
    ++at;
  }
  return nullptr;
}

void Bridges::on_closed(const Connection& connection, std::string_view why) { on_down(link_of(connection), why); }

void Bridges::on_down(Link& link, std::string_view why) {
  const Bridge& bridge = settings_of(link);
  const RunTime up_since = std::exchange(link.up_since, never);
  link.connection = {};
  if (up_since != never) {
    context_.shared.bridges_up[link.index] -= 1;
    notify(link, "0");
  }
  if (context_.is_stopping) {
    link.due = never;
    return;
  }
  const bool has_worked = up_since != never && context_.now.run - up_since >= link_stable_after;
  link.wait_s = std::max(bridge.retry_min_s, std::min(has_worked ? 0 : 2 * link.wait_s, bridge.retry_max_s));
  context_.log.print(LogLevel::warning, "bridge {}: the link to {} is down: {}; the next try is in {} s",
                     quote(bridge.name), address_of(link), why, link.wait_s);
  link.failed_attempts = has_worked ? 0 : link.failed_attempts + 1;
  set_due(link, context_.now.run + seconds{link.wait_s});
}

void Bridges::notify(const Link& link, std::string_view state) {
  if (const Bridge& bridge = settings_of(link); bridge.notify) {
    sys_topics_.retain(bridge.notify_topic, state);
  }
}

std::optional<DropReason> Bridges::map_inbound(const Connection& connection, mqtt::Publish& publish) {
  if (context_.config.bridges.empty()) {
    return std::nullopt;
  }
  if (connection.is_outbound_bridge) {
    const auto local = topic_mapper_.to_local(settings_of(link_of(connection)), publish.topic);
    // Drop the message. If the connection were closed instead, the remote broker would only send it again.
    if (!local || !router_.route(*local)) {
      return DropReason::not_bridged;
    }
    publish.topic = *local;
    publish.retain = publish.retain && context_.config.server.retain_available;
  }
  return topic_mapper_.has_looped(publish.properties, publish.topic) ? std::optional(DropReason::bridge_loop)
                                                                     : std::nullopt;
}

bool Bridges::map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish) {
  const Link& link = link_of(connection);
  const auto remote = topic_mapper_.to_remote(settings_of(link), publish.topic);
  if (connection.peer.version == mqtt::Version::v5) {
    publish.properties = topic_mapper_.add_loop_marker(publish.properties, publish.topic);
  }
  publish.topic = remote.value_or("");
  publish.retain = publish.retain && settings_of(link).send_retain && link.remote_connack.retain_available;
  return remote.has_value();
}

}  // namespace ternmq::broker
