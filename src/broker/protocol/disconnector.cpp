#include "broker/protocol/disconnector.hpp"

#include "broker/auth/authenticator.hpp"
#include "broker/protocol/client_events.hpp"
#include "broker/protocol/packet_reader.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/outgoing_handler.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

// v5 [MQTT-3.1.2-22]
RunTime keep_alive_deadline(const Connection& connection) {
  return connection.keep_alive_s == 0
             ? never
             : connection.last_heard + connection.keep_alive_s * std::chrono::milliseconds{1500};
}

std::string_view awaited_from(const Connection& connection) {
  if (connection.awaits_proxy_header) {
    return "PROXY header";
  }
  if (connection.phase == Phase::handshaking) {
    return "TLS handshake";
  }
  if (connection.is_web && !connection.is_upgraded) {
    return "HTTP request";
  }
  return connection.is_outbound_bridge ? "CONNACK" : "CONNECT";
}

}  // namespace

RunTime Disconnector::now() const { return context_.now.run; }

void Disconnector::close_with_reason(Connection& connection, const mqtt::Violation& cause, std::string_view detail) {
  if (connection.phase != Phase::closing) {
    send_reason(connection, cause);
    close_silently(connection, detail.empty() ? std::string(cause.text) : fmt::format("{}: {}", cause.text, detail));
  }
}

void Disconnector::close_silently(Connection& connection, std::string_view why) {
  if (connection.phase == Phase::closing) {
    return;
  }
  if (!connection.is_outbound_bridge) {
    const bool was_in = connection.phase == Phase::connected;
    context_.counters.refusals += was_in ? 0 : 1;
    context_.warn([&] { return fmt::format("{} {}: {}", was_in ? "closed" : "refused", describe(connection), why); });
  }
  finish(connection, WillFate::published, why);
}

void Disconnector::on_peer_closed(Connection& connection) {
  if (connection.is_outbound_bridge) {
    close_silently(connection, "the other broker closed the connection");
  } else if (connection.phase == Phase::handshaking && connection.tls != nullptr) {
    context_.counters.tls_failures += 1;
    close_silently(connection, "the client left during the TLS handshake; it may not trust the server's certificate");
  } else if (connection.phase != Phase::closing) {
    close_normally(connection, WillFate::published, "closed its connection without DISCONNECT");
  }
}

void Disconnector::on_disconnect(Connection& connection, const mqtt::Disconnect& disconnect) {
  if (disconnect.session_expiry_s) {
    if (*disconnect.session_expiry_s != 0 && !connection.asked_for_session_expiry) {
      close_with_reason(connection, mqtt::violation::late_session_expiry);
      return;
    }
    connection.session->expiry_s = sessions_.granted_expiry_s(connection, *disconnect.session_expiry_s);
  }
  close_normally(connection, disconnect.reason != mqtt::Reason::success ? WillFate::published : WillFate::withdrawn,
                 "disconnected");
}

void Disconnector::shut_down(Connection& connection) {
  constexpr mqtt::Violation stopping{mqtt::Reason::server_shutting_down, "the server is shutting down"};
  if (connection.phase == Phase::connected) {
    send_reason(connection, stopping);
  }
  if (connection.phase != Phase::closing) {
    finish(connection, WillFate::kept_for_next_start, stopping.text);
  }
}

void Disconnector::watch_keep_alive(Connection& connection) {
  context_.connection_timers.set(connection,
                                 std::min(keep_alive_deadline(connection), authenticator_.ends_at(connection)));
}

void Disconnector::on_timer(Connection& connection) {
  if (connection.phase == Phase::closing) {
    transport_.destroy(connection);
  } else if (context_.stalls.is_in_grace_period(now())) {
    context_.connection_timers.set(connection, context_.stalls.grace_ends_at());
  } else if (connection.phase != Phase::connected) {
    close_silently(connection, fmt::format("it did not finish its {} within {} s", awaited_from(connection),
                                           context_.limits.connect_timeout_s));
  } else if (authenticator_.ends_at(connection) <= now()) {
    close_with_reason(
        connection, {mqtt::Reason::maximum_connect_time,
                     connection.credentials.ends_with_token ? "its token has expired" : "its certificate has expired"});
  } else {
    if (connection.is_paused || (connection.input_ended && is_blocked(connection))) {
      connection.last_heard = now();  // The broker is not reading, so the client is not at fault.
    }
    if (keep_alive_deadline(connection) <= now()) {
      packet_reader_.drain(connection);
      close_with_reason(connection,
                        {mqtt::Reason::keep_alive_timeout, "it was silent for longer than its keep-alive allows"});
    } else {
      watch_keep_alive(connection);
    }
  }
}

void Disconnector::send_reason(Connection& connection, const mqtt::Violation& cause) {
  if (connection.is_outbound_bridge) {  // Send no DISCONNECT, so that the remote broker publishes the will.
    return;
  }
  Buffer& output = transport_.output(connection);
  if (connection.phase == Phase::connected) {
    mqtt::encode_disconnect(output, connection.peer, cause.reason, cause.text);
  } else {
    mqtt::encode_refusal(output, connection.peer, cause.reason, cause.text);
  }
}

// A health check may use the control socket every few seconds.
LogLevel Disconnector::level_of(const Connection& connection) const {
  const bool is_news = connection.phase == Phase::connected && !context_.listener_of(connection).is_control;
  return is_news ? LogLevel::notice : LogLevel::debug;
}

void Disconnector::close_normally(Connection& connection, WillFate fate, std::string_view how) {
  const LogLevel level = level_of(connection);
  if (context_.config.log.connections && context_.log.wants(level)) {
    context_.log.print(level, "{} {}", describe(connection), how);
  }
  finish(connection, fate, how);
}

void Disconnector::finish(Connection& connection, WillFate fate, std::string_view why) {
  transport_.close(connection);
  if (connection.session != nullptr) {
    const std::string event = client_events_.on_disconnecting(connection, why);
    sessions_.detach(*std::exchange(connection.session, nullptr), fate);
    client_events_.on_disconnected(event);
  }
  if (connection.is_outbound_bridge) {
    transport_.handler_of(connection).on_closed(connection, why);
  }
}

}  // namespace ternmq::broker
