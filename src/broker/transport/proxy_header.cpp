#include "broker/transport/proxy_header.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::broker {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view text_start = "PROXY ";
constexpr std::string_view binary_start = "\r\n\r\n\0\r\nQUIT\n"sv;
constexpr std::size_t line_bytes_max = 107;
constexpr std::unexpected malformed{"its PROXY header is malformed"sv};

std::uint16_t u16_at(Bytes bytes, std::size_t at) { return static_cast<std::uint16_t>(bytes[at] << 8 | bytes[at + 1]); }

std::expected<ProxyHeader, std::string_view> parse_line(std::string_view stream) {
  const std::size_t end = stream.substr(0, line_bytes_max).find("\r\n");
  if (end == std::string_view::npos) {
    return stream.size() < line_bytes_max ? std::expected<ProxyHeader, std::string_view>{} : malformed;
  }
  const std::vector<std::string_view> words = split(stream.substr(0, end), ' ');
  if (words[1] == "UNKNOWN") {
    return ProxyHeader{end + 2};
  }
  if (words.size() != 6 || (words[1] != "TCP4" && words[1] != "TCP6")) {
    return malformed;
  }
  const auto address = parse_address(words[2]);
  const auto port = parse_number<std::uint16_t>(words[4]);
  if (!address || !port || words[2].contains(':') != (words[1] == "TCP6")) {
    return malformed;
  }
  return ProxyHeader{end + 2, Endpoint{*address, *port}};
}

std::expected<ProxyHeader, std::string_view> parse_binary(Bytes stream) {
  constexpr std::size_t head_bytes = 16;
  constexpr std::uint8_t own_connection = 0x20;
  constexpr std::uint8_t passed_on = 0x21;
  constexpr std::uint8_t tcp4 = 0x11;
  constexpr std::uint8_t tcp6 = 0x21;
  if (stream.size() < head_bytes || stream.size() < head_bytes + u16_at(stream, 14)) {
    return {};
  }
  const std::uint8_t command = stream[12];
  const std::uint8_t family = stream[13];
  const Bytes body = stream.subspan(head_bytes, u16_at(stream, 14));
  if (command == own_connection || (command == passed_on && family != tcp4 && family != tcp6)) {
    return ProxyHeader{head_bytes + body.size()};
  }
  const std::size_t address_bytes = family == tcp4 ? 4 : 16;
  if (command != passed_on || body.size() < 2 * address_bytes + 4) {
    return malformed;
  }
  Endpoint client{Address::v4({}), u16_at(body, 2 * address_bytes)};
  std::ranges::copy_backward(body.first(address_bytes), client.address.bytes.end());
  return ProxyHeader{head_bytes + body.size(), client};
}

}  // namespace

bool starts_proxy_header(Bytes stream) {
  return to_text(stream).starts_with(text_start) || to_text(stream).starts_with(binary_start);
}

std::expected<ProxyHeader, std::string_view> parse_proxy_header(Bytes stream) {
  const std::string_view text = to_text(stream);
  if (starts_proxy_header(stream)) {
    return text.starts_with(text_start) ? parse_line(text) : parse_binary(stream);
  }
  if (text_start.starts_with(text) || binary_start.starts_with(text)) {
    return {};
  }
  return std::unexpected("it is in the listener's proxy_from, but sent no PROXY header");
}

}  // namespace ternmq::broker
