// The header of a TLS record: its type, a version, and the size of its body (RFC 8446, 5.1).
#pragma once
#include <array>
#include <cstdint>

#include "base/bytes.hpp"

namespace ternmq::tls_record {

inline constexpr std::size_t header_bytes = 5;

inline constexpr std::uint8_t alert = 21;
inline constexpr std::uint8_t handshake = 22;
inline constexpr std::uint8_t application_data = 23;

// `record` must hold a whole header.
inline std::size_t body_size(Bytes record) { return record[3] * std::size_t{256} + record[4]; }

// Of an encrypted TLS 1.3 record.
inline std::array<std::uint8_t, header_bytes> make_header(std::size_t body_bytes) {
  return {application_data, 3, 3, static_cast<std::uint8_t>(body_bytes >> 8), static_cast<std::uint8_t>(body_bytes)};
}

}  // namespace ternmq::tls_record
