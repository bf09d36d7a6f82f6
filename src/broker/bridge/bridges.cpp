#include "broker/bridge/bridges.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/delivery/outbound.hpp"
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
#include "mqtt/reader.hpp"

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
constexpr std::uint32_t probe_wait_min_s = 5;
constexpr std::uint32_t probe_wait_max_s = 300;
// In a `DialId`, marks an attempt that only asks whether the main address answers.
constexpr std::uint64_t probe_mark = std::uint64_t{1} << 16;

std::string session_key_of(const Bridge& bridge) {
  return session_key::make(session_key::bridge_namespace, bridge.name);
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
  for (config::File* const file : {&bridge.password, &bridge.ca, &bridge.certificate, &bridge.key, &bridge.psk}) {
    *file = {.content = file->content};
  }
  return bridge;
}

}  // namespace

Bridges::Bridges(ShardContext& context, JournalWriter& journal, SessionTable& session_table, ShardChannel& channel,
                 TimeFloor& time_floor, Transport& transport, Router& router, Outbound& outbound,
                 Disconnector& disconnector, SessionManager& sessions, SubscribeHandler& subscribe_handler,
                 SysTopics& sys_topics)
    : context_(context),
      journal_(journal),
      session_table_(session_table),
      channel_(channel),
      time_floor_(time_floor),
      transport_(transport),
      router_(router),
      outbound_(outbound),
      disconnector_(disconnector),
      sessions_(sessions),
      subscribe_handler_(subscribe_handler),
      sys_topics_(sys_topics),
      topic_mapper_(context.crypto, context.shared.hash, context.config.dialect) {}

const Bridge& Bridges::settings_of(const Link& link) const { return context_.config.bridges[link.index]; }

Bridges::Link& Bridges::link_of(const Connection& connection) {
  return links_.find(connection.listener - context_.listener_of_bridge(0))->second;
}

const std::string& Bridges::address_of(const Link& link) const {
  const Bridge& bridge = settings_of(link);
  return link.address == 0 || link.address > bridge.fallback.size() ? bridge.address
                                                                    : bridge.fallback[link.address - 1];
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
    if (link.up_since != never) {
      watch(link, *context_.connections.find(link.connection));
    }
    if (link.due > context_.now.run) {
      set_due(link, link.due);
    } else if (Connection* const connection = context_.connections.find(link.connection)) {
      ping(link, *connection);
    } else if (!context_.is_open()) {
      set_due(link, context_.now.run + std::chrono::milliseconds{10});
    } else if (!context_.is_stopping) {
      dial_when_wanted(link);
    }
  }
}

// The reasons to leave a link that works.
void Bridges::watch(Link& link, Connection& connection) {
  const Bridge& bridge = settings_of(link);
  const RunTime now = context_.now.run;
  const Queues& queues = session_table_.queues_of(*connection.session);
  const RunTime idle_at =
      bridge.start == config::BridgeStart::lazy ? link.last_message_at + seconds{bridge.lazy_idle_s} : never;
  if (idle_at <= now && !queues.has_waiting() && queues.in_flight.empty()) {
    leave(link, "it was idle");
    return;
  }
  if (link.rejections.retry_at() <= now) {
    link.rejections.retry();
    if (queues.set_aside != nullptr) {  // They are queued again when the link ends.
      leave(link, "the messages that were set aside are due for another try");
      return;
    }
  }
  if (link.probe_at <= now) {
    link.probe_at = never;
    context_.machine.dial(DialId{link.index | probe_mark}, config::host_in(bridge.address),
                          config::port_in(bridge.address), bridge.bind);
  }
  due_ = std::min({due_, std::max(idle_at, now + seconds{1}), link.rejections.retry_at(), link.probe_at});
}

void Bridges::leave(Link& link, std::string_view why) {
  if (Connection* const connection = context_.connections.find(link.connection)) {
    link.is_leaving = true;
    disconnector_.close_silently(*connection, why);
  }
}

void Bridges::ping(Link& link, Connection& connection) {
  mqtt::encode_pingreq(transport_.output(connection));
  ++link.unanswered_pings;
  link.owes_ping = false;
  set_due(link, context_.now.run + seconds{connection.keep_alive_s});
}

// The answer to a ping shows that the remote broker has read all that came before it.
void Bridges::confirm_by_ping(Link& link, Connection& connection) {
  connection.awaits_confirmation = link.is_confirmed_by_ping = link.owes_ping = true;
  set_due(link, context_.now.run);
}

void Bridges::on_pingresp(Link& link, Connection& connection) {
  link.unanswered_pings -= link.unanswered_pings != 0 ? 1 : 0;
  if (link.unanswered_pings != 0 || link.owes_ping || !std::exchange(link.is_confirmed_by_ping, false)) {
    return;
  }
  if (const auto message = link.rejections.unconfirmed()) {
    link.rejections.on_confirmed(*message, context_.now.run);
  }
  connection.awaits_confirmation = false;
  outbound_.pump(*connection.session);
}

void Bridges::apply_config(const config::Config& old) {
  for (auto& [index, link] : links_) {
    if (without_locations(old.bridges[index]) == without_locations(settings_of(link))) {
      continue;
    }
    leave(link, "its settings have changed");
    link = {.index = index, .is_dial_stale = link.due == never && !link.has_given_up};
    set_due(link, link.is_dial_stale ? never : context_.now.run);
  }
}

void Bridges::dial_when_wanted(Link& link) {
  const Bridge& bridge = settings_of(link);
  const std::uint64_t waiting = bridge.queue_while_down ? session_of(link).waiting().count : 0;
  if (bridge.start == config::BridgeStart::lazy && waiting < bridge.lazy_threshold) {
    set_due(link, context_.now.run + std::chrono::milliseconds{250});
    return;
  }
  const std::string_view address = address_of(link);
  link.due = never;
  link.is_dial_stale = false;
  context_.machine.dial(DialId{link.index}, config::host_in(address), config::port_in(address), bridge.bind);
}

void Bridges::on_dial_failed(DialId id, std::string_view why) {
  Link& link = links_.find(std::to_underlying(id) & ~probe_mark)->second;
  if ((std::to_underlying(id) & probe_mark) == 0) {
    on_down(link, why);
  } else if (link.up_since != never && link.address != 0) {
    link.probe_at = context_.now.run + seconds{probe_wait_min_s};
    due_ = std::min(due_, link.probe_at);
  }
}

std::optional<ConnectionId> Bridges::on_dialed(DialId id, const Endpoint& remote, Socket socket) {
  Link& link = links_.find(std::to_underlying(id) & ~probe_mark)->second;
  if ((std::to_underlying(id) & probe_mark) != 0) {
    if (link.up_since != never && link.address != 0) {
      leave(link, "its first address answers again");
      link.address = 0;
      link.terms = {};
      // In case that address takes connections, but refuses the bridge.
      link.probe_wait_s = std::min(2 * link.probe_wait_s + probe_wait_min_s, probe_wait_max_s);
    }
    return std::nullopt;
  }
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
  const mqtt::Connect connect = link.terms.connect_for(settings_of(link), context_.limits);
  connection.peer.version = connect.protocol.version;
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
    const std::uint8_t code = connack_packet->code;
    const std::string_view change = link.terms.adapt(settings_of(link), code);
    link.has_adapted = !change.empty();
    disconnector_.close_silently(
        connection, fmt::format("the other broker refused with code {}: {}{}{}", code, mqtt::explain_refusal(code),
                                link.has_adapted ? ", so the bridge goes on " : "", change));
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

  if (const auto aliases = std::min<std::uint32_t>(remote_connack.topic_alias_maximum, bridge.topic_aliases_max)) {
    connection.aliases = std::make_unique<TopicAliases>(TopicAliases{.sent_max = static_cast<std::uint16_t>(aliases)});
  }
  link.up_since = link.last_message_at = context_.now.run;
  link.unanswered_pings = 0;
  link.is_confirmed_by_ping = false;
  set_due(link, context_.now.run + seconds{connection.keep_alive_s});
  if (link.rejections.on_up(context_.now.run)) {
    confirm_by_ping(link, connection);  // So that no message is blamed for a refused filter.
  }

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

  context_.shared.bridges_up[link.index] += 1;
  const bool probes = bridge.failover == config::Failover::prefer_first && link.address != 0;
  link.probe_at = probes ? context_.now.run + seconds{probe_wait_min_s + link.probe_wait_s} : never;
  due_ = context_.now.run;  // So that `watch` sets its deadlines.
  context_.log.print(LogLevel::notice, "bridge {}: the link to {} is up", quote(bridge.name), address_of(link));
  notify(link, "1");
}

// One filter to a packet, since some brokers limit their number. The packet ids are opposite those in flight.
void Bridges::subscribe_remote(Link& link, Connection& connection, const Session& session) {
  std::size_t number = session.last_packet_id + UINT16_MAX / 2;
  for (const auto& [filter, options] : bridged_filters(settings_of(link), Direction::in)) {
    const auto id = static_cast<mqtt::PacketId>(number++ % UINT16_MAX + 1);
    mqtt::SubscriptionRequest request{filter, options};
    request.options.qos = std::min(options.qos, link.remote_connack.maximum_qos);
    mqtt::encode_subscribe(transport_.output(connection), connection.peer.version, id, {&request, 1});
    link.unanswered_filters[id] = filter;
  }
}

const mqtt::Violation* Bridges::on_packet(Connection& connection, const mqtt::Frame& frame) {
  if (frame.type() == PacketType::disconnect) {
    disconnector_.close_silently(connection, fmt::format("the other broker disconnected with the reason {:#04x}",
                                                         frame.body().empty() ? 0 : frame.body().front()));
    return nullptr;
  }
  Link& link = link_of(connection);
  if (frame.type() == PacketType::pingresp) {
    on_pingresp(link, connection);
    return nullptr;
  }
  if (frame.type() != PacketType::suback) {
    return &mqtt::violation::unexpected_packet;
  }
  const auto codes = mqtt::parse_suback(frame, connection.peer.version);
  if (!codes) {
    return codes.error();
  }
  const auto filter = link.unanswered_filters.extract(mqtt::PacketId{mqtt::Reader(frame.body()).u16()});
  if (filter && !codes->empty() && mqtt::is_failure(mqtt::Reason{codes->front()})) {
    context_.warn([&] {
      return fmt::format("bridge {}: the other broker refused the filter {}", quote(settings_of(link).name),
                         quote(filter.mapped()));
    });
  }
  return nullptr;
}

void Bridges::on_closed(const Connection& connection, std::string_view why) { on_down(link_of(connection), why); }

void Bridges::on_down(Link& link, std::string_view why) {
  const Bridge& bridge = settings_of(link);
  const RunTime now = context_.now.run;
  const RunTime up_since = std::exchange(link.up_since, never);
  const auto unanswered = std::exchange(link.unanswered_filters, {});
  link.connection = {};
  if (up_since != never) {
    context_.shared.bridges_up[link.index] -= 1;
    notify(link, "0");
  }
  if (context_.is_stopping) {
    link.due = never;
    return;
  }
  std::string line = fmt::format("bridge {}: the link to {} is down: {}", quote(bridge.name), address_of(link), why);
  if (std::exchange(link.is_leaving, false)) {
    context_.log.print(LogLevel::notice, "{}", line);
    set_due(link, now);
    return;
  }
  if (!unanswered.empty()) {
    line += fmt::format("; it had not answered the filter {}", quote(unanswered.begin()->second));
  }
  const auto unconfirmed = link.rejections.unconfirmed();
  const auto finding = up_since != never ? link.rejections.on_down(now) : RejectionFinder::Finding::nothing;
  if (unconfirmed && finding == RejectionFinder::Finding::rejected) {
    line += fmt::format("; it does so for a message of {} bytes on {}, so such messages are set aside for {} s",
                        unconfirmed->bytes, quote(link.unconfirmed_topic),
                        std::max(link.rejections.retry_at() - now, Duration{}) / seconds{1});
  }
  choose_next_attempt(link, up_since != never && now - up_since >= link_stable_after,
                      finding != RejectionFinder::Finding::nothing);
  context_.log.print(LogLevel::warning, "{}; {}", line,
                     link.has_given_up ? "it was to connect only once"
                                       : fmt::format("the next try is in {} s", (link.due - now) / seconds{1}));
}

void Bridges::choose_next_attempt(Link& link, bool has_worked, bool is_for_message) {
  const Bridge& bridge = settings_of(link);
  const bool has_adapted = std::exchange(link.has_adapted, false);
  if (bridge.start == config::BridgeStart::once && !has_adapted) {
    link.has_given_up = true;
    link.due = never;
    return;
  }
  if (has_adapted || is_for_message) {  // The remote broker is there, and the next attempt will differ.
    set_due(link, context_.now.run + seconds{1});
    return;
  }
  if (has_worked && link.address == 0) {
    link.probe_wait_s = 0;
  }
  const bool starts_over = has_worked && bridge.failover != config::Failover::round_robin;
  const std::size_t next = starts_over ? 0 : (link.address + 1) % (1 + bridge.fallback.size());
  if (std::exchange(link.address, next) != next) {
    link.terms = {};
  }
  link.wait_s = std::max(bridge.retry_min_s, std::min(has_worked ? 0 : 2 * link.wait_s, bridge.retry_max_s));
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
    Link& link = link_of(connection);
    link.last_message_at = context_.now.run;
    const auto local = topic_mapper_.to_local(settings_of(link), publish.topic);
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

RejectionFinder::Sample Bridges::sample_of(const Delivery& delivery) const {
  const std::uint64_t flags = 2U * std::to_underlying(delivery.qos) + (delivery.retain ? 1 : 0);
  const MessageView message = delivery.message.view();
  return {context_.shared.hash(message.topic) + flags, message.properties.size() + message.payload.size()};
}

bool Bridges::sets_aside(const Connection& connection, const Delivery& delivery) {
  return link_of(connection).rejections.sets_aside(sample_of(delivery));
}

void Bridges::on_sent(Connection& connection, const Delivery& delivery) {
  Link& link = link_of(connection);
  link.last_message_at = context_.now.run;
  if (!link.rejections.on_sent(sample_of(delivery), context_.now.run)) {
    return;
  }
  link.unconfirmed_topic = delivery.message.view().topic;
  connection.awaits_confirmation = true;
  if (delivery.qos == mqtt::Qos::at_most_once) {
    confirm_by_ping(link, connection);
  }
}

void Bridges::on_acknowledged(Connection& connection, const Delivery& delivery) {
  if (link_of(connection).rejections.on_confirmed(sample_of(delivery), context_.now.run)) {
    connection.awaits_confirmation = false;
  }
}

}  // namespace ternmq::broker
