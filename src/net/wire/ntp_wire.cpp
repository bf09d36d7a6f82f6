#include "net/wire/ntp_wire.hpp"

#include "net/wire/wire.hpp"

namespace ternmq::net {
namespace {

constexpr std::size_t ntp_field_header_bytes = 4;
constexpr std::uint16_t key_record_is_critical = 0x8000;
constexpr std::string_view only_ntp_v4{"\0\0", 2};
constexpr std::string_view only_aes_siv{"\0\x0F", 2};

// NOLINTNEXTLINE(performance-enum-size): as wide as on the wire, so that no unknown type turns into a known one
enum class KeyRecord : std::uint16_t { end, protocols, error, warning, algorithms, cookie, host, port };

std::size_t in_whole_words(std::size_t bytes) { return (bytes + 3) / 4 * 4; }

void append16(std::string& to, std::size_t number) {
  to += {static_cast<char>(number >> 8), static_cast<char>(number)};
}

Duration load_ntp_time(Bytes bytes, std::size_t at) {
  constexpr std::int64_t start_of_2020_s = 1'577'836'800;
  constexpr std::uint32_t start_of_2020_in_ntp = 3'786'825'600;
  return std::chrono::seconds{start_of_2020_s + std::uint32_t{load32(bytes, at) - start_of_2020_in_ntp}} +
         Duration{load32(bytes, at + 4) * std::uint64_t{1'000'000'000} >> 32};
}

}  // namespace

std::string write_ntp_request(std::uint64_t token) {
  constexpr char version_4_client = 0x23;
  std::string packet(ntp_header_bytes - sizeof(token), '\0');
  packet[0] = version_4_client;
  for (int shift = 48; shift >= 0; shift -= 16) {
    append16(packet, token >> shift);
  }
  return packet;
}

std::optional<NtpReply> parse_ntp_reply(Bytes packet) {
  constexpr unsigned server_mode = 4;
  constexpr unsigned alarm = 3;
  constexpr unsigned stratum_max = 15;
  if (packet.size() < ntp_header_bytes || packet[0] % 8 != server_mode) {
    return std::nullopt;
  }
  const unsigned stratum = packet[1];
  const bool has_time = (load32(packet, 40) | load32(packet, 44)) != 0;
  const bool is_kiss = stratum == 0 && load32(packet, 12) != 0;
  return NtpReply{.token = std::uint64_t{load32(packet, 24)} << 32 | load32(packet, 28),
                  .kiss = is_kiss ? to_text(packet.subspan(12, 4)) : "",
                  .is_synchronised = packet[0] >> 6 != alarm && stratum != 0 && stratum <= stratum_max && has_time,
                  .received = load_ntp_time(packet, 32),
                  .sent = load_ntp_time(packet, 40)};
}

void append_field(std::string& packet, NtsField type, std::string_view body) {
  append16(packet, std::to_underlying(type));
  append16(packet, ntp_field_header_bytes + in_whole_words(body.size()));
  packet.append(body).append(in_whole_words(body.size()) - body.size(), '\0');
}

void append_authenticator(std::string& packet, Bytes nonce, Bytes sealed) {
  std::string body;
  append16(body, nonce.size());
  append16(body, sealed.size());
  body.append(to_text(nonce)).resize(in_whole_words(body.size()));
  append_field(packet, NtsField::authenticator, body.append(to_text(sealed)));
}

std::optional<NtsFields> parse_nts_fields(Bytes fields) {
  NtsFields found;
  for (Bytes rest = fields; !rest.empty();) {
    const std::size_t size = rest.size() >= ntp_field_header_bytes ? load16(rest, 2) : 0;
    if (size < ntp_field_header_bytes || size % 4 != 0 || size > rest.size()) {
      return std::nullopt;
    }
    const NtsField type{load16(rest, 0)};
    const Bytes body = rest.first(size).subspan(ntp_field_header_bytes);
    if (type == NtsField::authenticator) {
      const std::size_t sealed_at = body.size() >= 4 ? 4 + in_whole_words(load16(body, 0)) : SIZE_MAX;
      if (sealed_at > body.size() || load16(body, 2) > body.size() - sealed_at) {
        return std::nullopt;
      }
      found.authenticated_bytes = fields.size() - rest.size();
      found.nonce = body.subspan(4, load16(body, 0));
      found.sealed = body.subspan(sealed_at, load16(body, 2));
      break;
    }
    if (type == NtsField::identifier) {
      found.identifier = to_text(body);
    } else if (type == NtsField::cookie && !body.empty() && body.size() <= nts_cookie_bytes_max) {
      found.cookies.push_back(to_text(body));
    }
    rest = rest.subspan(size);
  }
  return found;
}

std::string write_key_request() {
  std::string records;
  for (const auto& [type, body] :
       {std::pair(KeyRecord::protocols, only_ntp_v4), std::pair(KeyRecord::algorithms, only_aes_siv),
        std::pair(KeyRecord::end, std::string_view())}) {
    append16(records, key_record_is_critical | std::to_underlying(type));
    append16(records, body.size());
    records += body;
  }
  return records;
}

std::expected<KeyResponse, std::string_view> parse_key_response(Bytes records) {
  KeyResponse response;
  bool has_protocol = false;
  bool has_algorithm = false;
  while (!response.is_whole && records.size() >= 4 && load16(records, 2) <= records.size() - 4) {
    const std::uint16_t head = load16(records, 0);
    const std::string_view body = to_text(records.subspan(4, load16(records, 2)));
    records = records.subspan(4 + body.size());
    switch (static_cast<KeyRecord>(head & ~key_record_is_critical)) {
      case KeyRecord::end:
        response.is_whole = true;
        break;
      case KeyRecord::protocols:
        has_protocol = body == only_ntp_v4;
        break;
      case KeyRecord::algorithms:
        has_algorithm = body == only_aes_siv;
        break;
      case KeyRecord::error:
      case KeyRecord::warning:
        return std::unexpected("refuses the request");
      case KeyRecord::cookie:
        if (!body.empty() && body.size() <= nts_cookie_bytes_max && response.cookies.size() < nts_cookies_max) {
          response.cookies.emplace_back(body);
        }
        break;
      case KeyRecord::host:
        response.host = body;
        break;
      case KeyRecord::port:
        response.port = body.size() == 2 ? load16(to_bytes(body), 0) : 0;
        break;
      default:
        if ((head & key_record_is_critical) != 0) {
          return std::unexpected("sent an unknown critical record");
        }
    }
  }
  if (response.is_whole && (!has_protocol || !has_algorithm || response.cookies.empty())) {
    return std::unexpected("offers no cookie for NTPv4 with AES-SIV-CMAC-256");
  }
  return response;
}

}  // namespace ternmq::net
