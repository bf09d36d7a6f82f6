#include "broker/protocol/connect_handler.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/model/mount_point.hpp"
#include "broker/protocol/client_events.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/packet_reader.hpp"
#include "broker/protocol/publish_handler.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/admission.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

using mqtt::Reason;
using mqtt::Violation;

constexpr Violation no_enhanced_login{Reason::bad_authentication_method, "enhanced authentication is not supported"};
constexpr Violation empty_client_id{Reason::client_identifier_not_valid, "an empty client id is not allowed here"};
constexpr Violation long_client_id{Reason::client_identifier_not_valid, "the client id is longer than the limit"};
constexpr Violation other_id_prefix{Reason::not_authorized, "the client id does not start with the listener's prefix"};
constexpr Violation version_not_served{Reason::unsupported_protocol_version,
                                       "this listener does not serve that version of MQTT"};
constexpr Violation large_will{Reason::packet_too_large, "the will's payload is larger than the limit"};
constexpr Violation forbidden_will{Reason::not_authorized, "no rule lets it publish its will"};
constexpr Violation missing_user_name{Reason::not_authorized, "this listener needs a user name"};

std::string credentials(const PendingConnect& connect_info, config::Dialect dialect) {
  const Principal& principal = connect_info.principal;
  std::string text = principal.identity.empty() ? "anonymous" : quote(principal.identity);
  if (dialect == config::Dialect::ternmq) {
    text += fmt::format(" in the role {}", config::role_names[static_cast<std::size_t>(principal.role)]);
  }
  const TlsPeer& tls = connect_info.certificate;
  return fmt::format("{} (MQTT {}, {}{})", text, mqtt::name(connect_info.connect.protocol.version),
                     tls.suite.empty() ? "plain" : tls.suite, tls.resumed ? ", resumed" : "");
}

// A random key whose home is this shard, so that the connection need not move.
std::string assign_key(ShardContext& context, const std::string& prefix) {
  std::array<std::uint64_t, 2> random{};
  context.crypto.fill_random({reinterpret_cast<std::uint8_t*>(random.data()), sizeof(random)});
  std::string key = fmt::format("{}{:016X}{:016X}", prefix, random[0], random[1]);
  // It takes about one try for each shard, so a try changes only the last four digits.
  while (context.shared.home_of(key) != context.self) {
    ++random[1];
    for (std::size_t digit = 0; digit < 4; ++digit) {
      key[key.size() - 1 - digit] = "0123456789ABCDEF"[random[1] >> 4 * digit & 15];
    }
  }
  return key;
}

}  // namespace

void ConnectHandler::on_connect(Connection& connection, const mqtt::Frame& frame) {
  const auto protocol = mqtt::parse_protocol(frame);
  if (!protocol) {
    disconnector_.close_with_reason(connection, *protocol.error());
    return;
  }
  connection.peer.version = protocol->version;
  connection.phase = Phase::logging_in;
  if (connection.connect_info == nullptr) {
    connection.connect_info = std::make_unique<PendingConnect>();
  }
  PendingConnect& connect_info = *connection.connect_info;
  connect_info.packet.assign(frame.whole.begin(), frame.whole.end());
  auto connect = mqtt::parse_connect({connect_info.packet, frame.header_size});
  if (connect && protocol->version == mqtt::Version::v5 && mqtt::has_padded_length(frame)) {
    connect = std::unexpected(&mqtt::violation::bad_varint);
  }
  if (!connect) {
    disconnector_.close_with_reason(connection, *connect.error());
    return;
  }
  connect_info.connect = *connect;
  connection.peer.packet_bytes_max = connect->maximum_packet_size;
  if (const Violation* const violation = check(connection)) {
    disconnector_.close_with_reason(connection, *violation);
  } else if (context_.is_open() && authenticator_.cost(connection) == 0) {
    log_in(connection);
  } else {
    admission_.await_login(connection);
  }
}

const Violation* ConnectHandler::check(Connection& connection) const {
  mqtt::Connect& connect = connection.connect_info->connect;
  const config::Listener& listener = context_.listener_of(connection);
  const mqtt::Version version = connect.protocol.version;
  if (!listener.versions.empty() && std::ranges::count(listener.versions, mqtt::name(version)) == 0) {
    return &version_not_served;
  }
  if (connect.wants_authentication_method) {
    return &no_enhanced_login;
  }
  const bool may_be_empty = version == mqtt::Version::v5 || (version == mqtt::Version::v311 && connect.clean_start);
  if (connect.client_id.empty() && !(may_be_empty && listener.allow_empty_client_id)) {
    return &empty_client_id;
  }
  if (connect.client_id.size() > context_.limits.client_id_bytes_max) {
    return &long_client_id;
  }
  if (!(connect.client_id.empty() ? listener.assigned_id_prefix : connect.client_id)
           .starts_with(listener.client_id_prefix)) {
    return &other_id_prefix;
  }
  if (!connect.will) {
    return nullptr;
  }
  if (const Violation* const violation =
          mount_topic(listener, connect.will->topic, connection.connect_info->mounted_will_topic)) {
    return violation;
  }
  if (mqtt::count_levels(connect.will->topic) > context_.limits.topic_levels_max) {
    return &mqtt::violation::topic_too_deep;
  }
  if (connect.will->payload.size() > context_.limits.payload_bytes_max) {
    return &large_will;
  }
  return publish_handler_.check_offered(connection, *connect.will);
}

void ConnectHandler::log_in(Connection& connection) {
  auto principal = authenticator_.client_identity(connection);
  if (!principal) {
    disconnector_.close_with_reason(connection, {principal.error().reason, "the login failed"},
                                    principal.error().detail);
    return;
  }
  connection.connect_info->principal = std::move(*principal);
  if (!assign_session_key(connection) || !authorize_will(connection)) {
    return;
  }
  admission_.leave(connection);
  if (context_.shared.home_of(connection.connect_info->session_key) == context_.self) {
    accept_connect(connection);
  } else {
    transport_.start_moving(connection);
  }
}

bool ConnectHandler::assign_session_key(Connection& connection) {
  PendingConnect& connect_info = *connection.connect_info;
  const config::Listener& listener = context_.listener_of(connection);
  const std::string prefix =
      session_key::make(session_key::namespace_for(context_.config, listener, connect_info.principal.identity,
                                                   connect_info.principal.has_certificate),
                        "");
  const std::string_view client_id =
      listener.user_name_as_client_id ? connect_info.principal.identity : connect_info.connect.client_id;
  if (listener.user_name_as_client_id && client_id.empty()) {
    disconnector_.close_with_reason(connection, missing_user_name);
    return false;
  }
  connect_info.has_assigned_id = connect_info.connect.client_id.empty();
  connect_info.session_key =
      client_id.empty() ? assign_key(context_, prefix + listener.assigned_id_prefix) : prefix + std::string(client_id);
  return true;
}

bool ConnectHandler::authorize_will(Connection& connection) {
  PendingConnect& connect_info = *connection.connect_info;
  std::optional<mqtt::Publish>& will = connect_info.connect.will;
  if (!will || authorizer_.may_publish(connect_info.principal.as(session_key::client_id_of(connect_info.session_key)),
                                       will->topic)) {
    return true;
  }
  if (context_.config.dialect == config::Dialect::ternmq) {
    disconnector_.close_with_reason(connection, forbidden_will, quote(will->topic));
    return false;
  }
  context_.warn(
      [&] { return fmt::format("{}: {} to {}", describe(connection), forbidden_will.text, quote(will->topic)); });
  will.reset();
  return true;
}

void ConnectHandler::on_detached(Connection& connection, DetachedSocket socket) {
  if (connection.phase == Phase::closing) {  // It was closed earlier in this turn.
    connection.socket = context_.machine.adopt(socket, connection.id);
    return;
  }
  const ShardIndex home = context_.shared.home_of(connection.connect_info->session_key);
  channel_.send(home, msg::Handover{transport_.pack(connection, socket)}, Lane::control);
}

void ConnectHandler::on_shard_message(ShardIndex /*from*/, msg::Handover& handover) {
  Connection& connection = transport_.unpack(*handover.state);
  const mqtt::Connect& connect = connection.connect_info->connect;
  connection.peer = {connect.protocol.version, connect.maximum_packet_size};
  if (context_.is_stopping) {
    disconnector_.shut_down(connection);
    return;
  }
  accept_connect(connection);
  packet_reader_.receive(connection, {});
}

mqtt::Connack ConnectHandler::negotiate(Connection& connection) const {
  const PendingConnect& connect_info = *connection.connect_info;
  const mqtt::Connect& connect = connect_info.connect;
  const config::Listener& listener = context_.listener_of(connection);
  const config::Limits& limits = context_.limits;
  mqtt::Connack connack{
      .retain_available = context_.config.server.retain_available,
      .maximum_qos = static_cast<mqtt::Qos>(listener.qos_max),
      .receive_maximum = static_cast<std::uint16_t>(limits.receive_max),
      .topic_alias_maximum = static_cast<std::uint16_t>(listener.topic_aliases_max),
      .maximum_packet_size = std::min(limits.packet_bytes_max, mqtt::varint_max),
      .assigned_client_id = connect_info.has_assigned_id ? session_key::client_id_of(connect_info.session_key) : "",
  };
  if (const auto granted_s = sessions_.granted_expiry_s(connection, connect.session_expiry_s);
      granted_s != connect.session_expiry_s) {
    connack.session_expiry_s = granted_s;
  }
  // Older clients cannot be told of another keep-alive, so they keep theirs.
  if (connection.peer.version == mqtt::Version::v5 && limits.keep_alive_max_s != UINT16_MAX &&
      (connect.keep_alive_s == 0 || connect.keep_alive_s > limits.keep_alive_max_s)) {
    connack.server_keep_alive_s = static_cast<std::uint16_t>(limits.keep_alive_max_s);
  }
  connection.keep_alive_s = connack.server_keep_alive_s.value_or(connect.keep_alive_s);
  connection.send_window =
      static_cast<std::uint16_t>(std::min<std::uint32_t>(connect.receive_maximum, limits.in_flight_max));
  connection.is_inbound_bridge = connect.protocol.bridge;
  connection.asked_for_session_expiry = connect.session_expiry_s != 0;
  connection.is_mounted = !listener.mount_point.empty();
  if (const auto aliases = std::min<std::uint32_t>(
          connect.topic_alias_maximum, std::max(limits.sent_topic_aliases_max, listener.sent_topic_aliases_max))) {
    connection.aliases = std::make_unique<TopicAliases>(TopicAliases{.sent_max = static_cast<std::uint16_t>(aliases)});
  }
  return connack;
}

void ConnectHandler::accept_connect(Connection& connection) {
  // Checked here rather than in `log_in`, since the settings may have changed while the connection moved between
  // shards.
  if (const Violation* const rejection = authenticator_.admit(connection)) {
    disconnector_.close_with_reason(connection, *rejection);
    return;
  }
  mqtt::Connack connack = negotiate(connection);
  // Checked before the takeover, so that a connection that is about to be refused does not evict the existing one.
  if (Buffer trial(&context_.pool); !mqtt::encode_connack(trial, connection.peer, connack)) {
    disconnector_.close_with_reason(connection,
                                    {Reason::packet_too_large, "its Maximum Packet Size is too small for a CONNACK"});
    return;
  }
  const std::uint64_t records_before = journal_.records_written();
  const auto [session, was_present, refusal] = sessions_.claim(connection);
  if (session == nullptr) {
    disconnector_.close_with_reason(connection, *refusal);
    return;
  }
  connack.session_present = was_present;
  TERNMQ_ASSERT(mqtt::encode_connack(transport_.output(connection), connection.peer, connack));
  sessions_.attach(*session, connection);
  if (journal_.records_written() != records_before) {
    transport_.hold_output_until_commit(connection);
  }
  if (const LogLevel level = disconnector_.level_of(connection);
      context_.config.log.connections && context_.log.wants(level)) {
    context_.log.print(level, "{} connected as {}", describe(connection),
                       credentials(*connection.connect_info, context_.config.dialect));
  }
  context_.counters.logins += 1;
  client_events_.on_connected(connection, was_present);
  connection.connect_info.reset();
  connection.last_heard = context_.now.run;
  disconnector_.watch_keep_alive(connection);
}

void ConnectHandler::on_shard_message(ShardIndex /*from*/, const msg::ShardReady& /*ready*/) {
  --context_.awaited_notices;
}

}  // namespace ternmq::broker
