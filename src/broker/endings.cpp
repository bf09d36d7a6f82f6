#include "broker/endings.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

// v5 [MQTT-3.1.2-22]
RunTime keep_alive_deadline(const Connection& connection) {
  return connection.keep_alive_s == 0
             ? never
             : connection.last_heard + connection.keep_alive_s * std::chrono::milliseconds{1500};
}

}  // namespace

std::string describe(const Connection& connection) {
  std::string_view client_id;
  if (connection.session != nullptr) {
    client_id = connection.session->client_id();
  } else if (connection.arrival != nullptr) {
    client_id = connection.arrival->connect.client_id;
  }
  const std::string remote = to_string(connection.remote);
  return client_id.empty() ? remote : fmt::format("client {} at {}", quote(client_id), remote);
}

Endings::Endings(Core& core) : Part(core), warnings_(core.log) {}

RunTime Endings::now() const { return core_.now.run; }

void Endings::reject(Connection& connection, const mqtt::Violation& cause, std::string_view detail) {
  if (connection.phase == Phase::closing) {
    return;
  }
  warn([&] {
    return fmt::format("{} {}: {}{}{}", connection.phase == Phase::connected ? "closed" : "refused",
                       describe(connection), cause.text, detail.empty() ? "" : ": ", detail);
  });
  tell(connection, cause);
  finish(connection, true);
}

void Endings::drop(Connection& connection, std::string_view why) {
  if (connection.phase != Phase::closing) {
    warn([&] { return fmt::format("refused {}: {}", describe(connection), why); });
    finish(connection, true);
  }
}

void Endings::lose(Connection& connection) {
  if (connection.phase == Phase::handshaking && connection.tls != nullptr) {
    drop(connection, "the client left during the TLS handshake; it may not trust the server's certificate");
  } else if (connection.phase != Phase::closing) {
    note_departure(connection, "closed its connection without DISCONNECT");
    finish(connection, true);
  }
}

void Endings::on_disconnect(Connection& connection, const mqtt::Disconnect& disconnect) {
  if (disconnect.session_expiry_s) {
    if (*disconnect.session_expiry_s != 0 && !connection.asked_for_session_expiry) {
      reject(connection, mqtt::violation::late_session_expiry);
      return;
    }
    connection.session->expiry_s = core_.sessions.granted_expiry_s(connection, *disconnect.session_expiry_s);
  }
  note_departure(connection, "disconnected");
  finish(connection, disconnect.reason != mqtt::Reason::success);
}

void Endings::shut_down(Connection& connection) {
  if (connection.phase == Phase::connected) {
    tell(connection, {mqtt::Reason::server_shutting_down, "the server is shutting down"});
  }
  if (connection.phase != Phase::closing) {
    finish(connection, false);
  }
}

void Endings::watch_keep_alive(Connection& connection) {
  core_.connection_timers.set(connection, keep_alive_deadline(connection));
}

void Endings::on_timer(Connection& connection) {
  if (connection.phase == Phase::closing) {
    core_.transport.destroy(connection);
  } else if (connection.phase != Phase::connected) {
    drop(connection, fmt::format("it did not finish its {} within {} s",
                                 connection.phase == Phase::handshaking ? "TLS handshake" : "CONNECT",
                                 core_.limits.connect_timeout_s));
  } else {
    if (connection.is_paused || (connection.input_ended && Inbound::is_blocked(connection))) {
      connection.last_heard = now();  // The silence is our doing.
    }
    if (keep_alive_deadline(connection) <= now()) {
      core_.inbound.drain(connection);
      reject(connection, {mqtt::Reason::keep_alive_timeout, "it was silent for longer than its keep-alive allows"});
    } else {
      watch_keep_alive(connection);
    }
  }
}

void Endings::tell(Connection& connection, const mqtt::Violation& cause) {
  Buffer& output = core_.transport.output(connection);
  if (connection.phase == Phase::connected) {
    mqtt::encode_disconnect(output, connection.peer, cause.reason, cause.text);
  } else {
    mqtt::encode_refusal(output, connection.peer, cause.reason, cause.text);
  }
}

void Endings::note_departure(const Connection& connection, std::string_view how) {
  const LogLevel level = connection.phase == Phase::connected ? LogLevel::notice : LogLevel::debug;
  if (core_.config.log.connections && core_.log.wants(level)) {
    core_.log.print(level, "{} {}", describe(connection), how);
  }
}

void Endings::finish(Connection& connection, bool publishes_will) {
  core_.transport.close(connection);
  if (Session* const session = std::exchange(connection.session, nullptr)) {
    core_.sessions.detach(*session, publishes_will);
  }
}

}  // namespace ternmq::broker
