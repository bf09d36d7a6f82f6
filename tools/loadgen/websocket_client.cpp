#include "loadgen/websocket_client.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <stdexcept>

#include "base/text.hpp"
#include "broker/transport/websocket_length.hpp"

namespace ternmq::load {

namespace websocket_length = broker::websocket_length;

void WebSocketClient::wrap(Buffer& packets, Buffer& out) {
  if (!std::exchange(has_asked_, true)) {
    const std::string host = target_.host.contains(':') ? fmt::format("[{}]", target_.host) : target_.host;
    out.append(
        to_bytes(fmt::format("GET /mqtt HTTP/1.1\r\nHost: {}:{}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                             "Sec-WebSocket-Key: dGVybm1xLWxvYWQgdGVzdA==\r\nSec-WebSocket-Version: 13\r\n"
                             "Sec-WebSocket-Protocol: mqtt\r\n\r\n",
                             host, target_.port)));
  }
  if (!is_open_ || packets.empty()) {
    return;
  }
  constexpr std::uint8_t last_binary_frame = 0x82;
  constexpr std::uint8_t is_masked = 0x80;
  const auto mask = std::bit_cast<std::array<std::uint8_t, 4>>(static_cast<std::uint32_t>(masks_()));
  const Bytes payload = packets.bytes();
  std::uint8_t* const head = out.extend(1 + websocket_length::size_for(payload.size()) + mask.size() + payload.size());
  std::uint8_t* const body = copy_bytes(websocket_length::put(head + 1, payload.size()), mask);
  head[0] = last_binary_frame;
  head[1] |= is_masked;
  for (std::size_t i = 0; i < payload.size(); ++i) {
    body[i] = payload[i] ^ mask[i % mask.size()];
  }
  packets.clear();
}

void WebSocketClient::read_response() {
  constexpr std::string_view accepted = "HTTP/1.1 101";
  constexpr std::string_view end_of_head = "\r\n\r\n";
  const std::string_view text = to_text(received.bytes());
  if (!accepted.starts_with(text.substr(0, accepted.size())) || text.size() > 64 * kib) {
    throw std::runtime_error("the broker refused the WebSocket with " +
                             quote(text.substr(0, std::min<std::size_t>(text.find('\r'), 80))));
  }
  if (const std::size_t at = text.find(end_of_head); at != std::string_view::npos) {
    is_open_ = true;
    received.drop_front(at + end_of_head.size());
  }
}

bool WebSocketClient::unwrap(Buffer& packets) {
  enum Opcode : std::uint8_t { continuation = 0, binary = 2, close = 8 };
  if (!is_open_) {
    read_response();
  }
  while (is_open_ && received.size() >= 2) {
    const Bytes frame = received.bytes();
    const std::size_t head_size = 1 + websocket_length::size_told_by(frame[1]);
    if (frame.size() < head_size || frame.size() - head_size < websocket_length::get(&frame[1])) {
      break;
    }
    const Bytes payload = frame.subspan(head_size, websocket_length::get(&frame[1]));
    const unsigned opcode = frame[0] & 0x0FU;
    if (opcode == close) {
      return false;
    }
    if (opcode == binary || opcode == continuation) {
      packets.append(payload);
    }
    received.drop_front(head_size + payload.size());
  }
  return true;
}

}  // namespace ternmq::load
