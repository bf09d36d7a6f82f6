// The wire formats of SNTP (RFC 4330), and of the fields and the key exchange of NTS (RFC 8915).
#pragma once
#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/time.hpp"

namespace ternmq::net {

inline constexpr std::size_t ntp_header_bytes = 48;
// A request with one such cookie still fits the smallest MTU.
inline constexpr std::size_t nts_cookie_bytes_max = 400;
inline constexpr std::size_t nts_cookies_max = 8;

struct NtpReply {
  std::uint64_t token = 0;  // The request's.
  std::string_view kiss;    // The kiss-o'-death code, or empty.
  bool is_synchronised = false;
  // Since the Unix epoch, taken to lie between 2020 and 2156.
  Duration received{};
  Duration sent{};
};

// The random token replaces the transmit timestamp, which would reveal our clock and be easy to guess.
[[nodiscard]] std::string write_ntp_request(std::uint64_t token);
[[nodiscard]] std::optional<NtpReply> parse_ntp_reply(Bytes packet);

enum class NtsField : std::uint16_t { identifier = 0x104, cookie = 0x204, placeholder = 0x304, authenticator = 0x404 };

void append_field(std::string& packet, NtsField type, std::string_view body);
void append_authenticator(std::string& packet, Bytes nonce, Bytes sealed);

// All of it borrows the packet. Fields behind the authenticator are not read.
struct NtsFields {
  std::string_view identifier;
  std::vector<std::string_view> cookies;
  std::size_t authenticated_bytes = 0;  // Of the fields.
  Bytes nonce;
  Bytes sealed;
};
[[nodiscard]] std::optional<NtsFields> parse_nts_fields(Bytes fields);

// Asks for NTPv4 with AES-SIV-CMAC-256.
[[nodiscard]] std::string write_key_request();

struct KeyResponse {
  bool is_whole = false;
  std::vector<std::string> cookies;
  std::string host;  // Empty if the key server also tells the time.
  std::uint16_t port = 123;
};
// An error completes the sentence "the key server ...".
[[nodiscard]] std::expected<KeyResponse, std::string_view> parse_key_response(Bytes records);

}  // namespace ternmq::net
