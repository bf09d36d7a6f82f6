#include "broker/transport/web_transport.hpp"

#include <algorithm>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/auth/web_origin.hpp"
#include "broker/model/http_request.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/connection_handler.hpp"
#include "broker/transport/transport.hpp"
#include "broker/transport/websocket_length.hpp"

namespace ternmq::broker {
namespace {

// Generous, because browsers include their cookies.
constexpr std::size_t head_bytes_max = 32 * kib;
// Past this, pings go unanswered until the client reads.
constexpr std::size_t replies_bytes_max = 4 * kib;
constexpr std::size_t control_bytes_max = 125;
constexpr std::string_view accept_salt = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

enum class Opcode : std::uint8_t { continuation = 0, text = 1, binary = 2, close = 8, ping = 9, pong = 10 };

struct FrameHead {
  std::size_t size = 0;  // 0 while the header is incomplete.
  std::uint64_t payload_bytes = 0;
  Opcode opcode = Opcode::binary;
  bool is_final = false;

  [[nodiscard]] bool is_control() const { return opcode >= Opcode::close; }
};

// Parses the header of a client's frame, which is masked.
FrameHead parse_frame_head(Bytes stream) {
  const std::size_t size = 1 + websocket_length::size_told_by(stream[1]) + 4;
  if (stream.size() < size) {
    return {};
  }
  return {size, websocket_length::get(&stream[1]), static_cast<Opcode>(stream[0] & 0x0F), stream[0] >= 0x80};
}

std::string_view fault_of(const FrameHead& head, bool is_fragmented) {
  if (head.opcode == Opcode::text) {
    return "it sent MQTT in a WebSocket text frame";  // v5 [MQTT-6.0.0-1]
  }
  const bool is_sound = head.is_control()
                            ? head.opcode <= Opcode::pong && head.is_final && head.payload_bytes <= control_bytes_max
                            : head.opcode == (is_fragmented ? Opcode::continuation : Opcode::binary);
  return is_sound ? "" : "it sent a malformed WebSocket frame";
}

void add_frame(Buffer& out, Opcode opcode, Bytes payload) {
  std::uint8_t* const at = out.extend(1 + websocket_length::size_for(payload.size()) + payload.size());
  *at = 0x80 | std::to_underlying(opcode);
  copy_bytes(websocket_length::put(at + 1, payload.size()), payload);
}

// Takes as much of the frame's payload as has arrived.
void unmask(WebState& state, Buffer& out) {
  const Bytes masked = state.received.bytes().first(std::min<std::uint64_t>(state.payload_left, state.received.size()));
  std::uint8_t* const clear = out.extend(masked.size());
  const auto mask = state.mask;
  for (std::size_t i = 0; i < masked.size(); ++i) {
    clear[i] = masked[i] ^ mask[i % mask.size()];
  }
  std::ranges::rotate(state.mask, state.mask.begin() + masked.size() % mask.size());
  state.payload_left -= masked.size();
  state.received.drop_front(masked.size());
}

std::string response(std::string_view status, std::string_view body, bool has_body = true) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Cache-Control: no-store\r\nConnection: close\r\n\r\n{}",
      status, body.size(), has_body ? body : "");
}

}  // namespace

WebState& WebTransport::state_of(Connection& connection) {
  std::unique_ptr<WebState>& state = transport_.mark_dirty(connection).web;
  if (state == nullptr) {
    state = std::make_unique<WebState>();
  }
  return *state;
}

void WebTransport::receive(Connection& connection, Bytes fresh) {
  WebState& state = state_of(connection);
  state.received.append(fresh);
  if (!connection.is_upgraded) {
    read_request(connection);
  }
  while (connection.is_upgraded && !state.received.empty() &&
         (state.payload_left != 0 || read_frame_head(connection))) {
    unmask(state, connection.io_buffers->input);
  }
}

bool WebTransport::read_frame_head(Connection& connection) {
  WebState& state = state_of(connection);
  const Bytes stream = state.received.bytes();
  // Ends the input. Frames received earlier are still handled.
  const auto end_input = [&](std::string_view fault) {
    if (!fault.empty()) {
      context_.warn([&] { return fmt::format("closing {}: {}", describe(connection), fault); });
    }
    connection.input_ended = true;
    state.received.clear();
    return false;
  };
  if (stream.size() < 2) {
    return false;
  }
  if ((stream[0] & 0x70) != 0 || stream[1] < 0x80) {
    return end_input("it sent a WebSocket frame without a mask, or with an extension");
  }
  const FrameHead head = parse_frame_head(stream);
  if (head.size == 0) {
    return false;
  }
  if (const std::string_view fault = fault_of(head, state.is_fragmented);
      !fault.empty() || head.opcode == Opcode::close) {
    return end_input(fault);
  }
  if (head.is_control() && stream.size() < head.size + head.payload_bytes) {
    return false;
  }
  std::ranges::copy(stream.first(head.size).last(state.mask.size()), state.mask.begin());
  state.payload_left = head.payload_bytes;
  state.received.drop_front(head.size);
  if (!head.is_control()) {
    state.is_fragmented = !head.is_final;
    return true;
  }
  Buffer payload;
  unmask(state, payload);
  if (head.opcode == Opcode::ping && state.replies.size() < replies_bytes_max) {
    add_frame(state.replies, Opcode::pong, payload.bytes());
  }
  return true;
}

Buffer WebTransport::wrap(Connection& connection, Bytes packets, bool is_last) {
  constexpr std::array<std::uint8_t, 2> normal_closure{0x03, 0xE8};
  WebState& state = state_of(connection);
  Buffer wrapped(&context_.pool);
  wrapped.append(state.replies.take().bytes());
  if (!packets.empty()) {
    add_frame(wrapped, Opcode::binary, packets);
  }
  if (is_last && connection.is_upgraded && !std::exchange(state.has_sent_close, true)) {
    add_frame(wrapped, Opcode::close, normal_closure);
  }
  return wrapped;
}

void WebTransport::read_request(Connection& connection) {
  WebState& state = state_of(connection);
  const std::string_view stream = to_text(state.received.bytes()).substr(0, head_bytes_max);
  const std::size_t end = stream.find("\r\n\r\n");
  if (stream.starts_with('\x10') || stream.starts_with('\x16')) {
    connection_handler_.close_silently(connection, stream.front() == '\x10'
                                                       ? "the client speaks bare MQTT to a port for HTTP or WebSocket"
                                                       : "the client speaks TLS to a plain port");
  } else if (end == std::string_view::npos) {
    if (stream.size() == head_bytes_max) {
      refuse(connection, "431 Request Header Fields Too Large", "its HTTP request is larger than 32 KiB");
    }
  } else if (const auto request = HttpRequest::parse(stream.substr(0, end)); !request) {
    refuse(connection, "400 Bad Request", "it did not send an HTTP/1 request");
  } else {
    if (context_.listener_of(connection).protocol == config::Protocol::http) {
      serve_page(connection, *request);
    } else {
      upgrade(connection, *request);
    }
    state.received.drop_front(end + 4);
  }
}

void WebTransport::refuse(Connection& connection, std::string_view status, std::string_view why) {
  state_of(connection).replies.append(to_bytes(response(status, fmt::format("ternmq refused the client: {}\n", why))));
  connection_handler_.close_silently(connection, why);
}

void WebTransport::serve_page(Connection& connection, const HttpRequest& request) {
  const auto answer = [&](std::string_view status, std::string_view body) {
    state_of(connection).replies.append(to_bytes(response(status, body, request.method != "HEAD")));
    transport_.close(connection);
  };
  if (request.method != "GET" && request.method != "HEAD") {
    answer("405 Method Not Allowed\r\nAllow: GET, HEAD", "only GET and HEAD are served\n");
  } else if (request.path == "/health") {
    const std::string_view trouble = http_pages_.health_problem();
    answer(trouble.empty() ? "200 OK" : "503 Service Unavailable",
           fmt::format("{}\n", trouble.empty() ? "ok" : trouble));
  } else if (request.path != "/metrics") {
    answer("404 Not Found", "only /metrics and /health are served\n");
  } else if (context_.listener_of(connection).hides_metrics) {
    refuse(connection, "403 Forbidden",
           "this listener has logins or rules, which do not cover the metrics; use --metrics");
  } else if (context_.listener_of(connection).require_certificate &&
             (connection.connect_info == nullptr || !authenticator_.is_operator(connection))) {
    refuse(connection, "403 Forbidden", "the metrics need an operator's certificate");
  } else if (may_be_dns_rebinding(request, context_.listener_of(connection))) {
    refuse(connection, "403 Forbidden", "without TLS, a browser must ask for the metrics by address, and not by name");
  } else {
    answer("200 OK", http_pages_.prometheus_text());
  }
}

void WebTransport::upgrade(Connection& connection, const HttpRequest& request) {
  const std::vector<std::string_view> keys = request.values("sec-websocket-key");
  const std::vector<std::string_view> offered = request.values("sec-websocket-protocol");
  const auto chosen =
      std::ranges::find_if(offered, [](std::string_view it) { return it == "mqtt" || it == "mqttv3.1"; });
  const config::Listener& listener = context_.listener_of(connection);
  const auto rejection = check_web_origin(request, listener, context_.config.dialect);
  if (request.method != "GET" || !request.has("upgrade", "websocket") || !request.has("connection", "upgrade") ||
      !request.has("sec-websocket-version", "13") || keys.size() != 1) {
    refuse(connection, "426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13",
           "it did not ask for a WebSocket of version 13, and this port serves nothing else");
  } else if (!offered.empty() && chosen == offered.end()) {
    refuse(connection, "400 Bad Request", "it did not offer the WebSocket subprotocol mqtt");
  } else if (rejection && listener.login != config::Login::password && has_login_without_secret(listener)) {
    refuse(connection, "403 Forbidden", *rejection);
  } else if (is_origin_unlisted(request, listener, context_.config.dialect)) {
    refuse(connection, "403 Forbidden",
           fmt::format("its origin {} is in no websockets_origin line of the listener",
                       quote(request.values("origin").back())));
  } else {
    const auto digest = context_.crypto.sha1(to_bytes(std::string(keys.front()).append(accept_salt)));
    state_of(connection)
        .replies.append(to_bytes(fmt::format(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: "
            "{}\r\n{}\r\n",
            encode_base64(digest), offered.empty() ? "" : fmt::format("Sec-WebSocket-Protocol: {}\r\n", *chosen))));
    connection.is_upgraded = true;
    if (rejection) {  // Only its CONNECT shows whether it has a password.
      if (connection.connect_info == nullptr) {
        connection.connect_info = std::make_unique<PendingConnect>();
      }
      connection.connect_info->origin_refusal = *rejection;
    }
  }
}

}  // namespace ternmq::broker
