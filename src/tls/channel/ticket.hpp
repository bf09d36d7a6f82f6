// What a session ticket says of its client, in place of the certificate.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "platform/crypto.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// Resumption checks no certificate, and each ticket begets another. So the first one's stamp is handed down.
struct Stamp {
  WallTime end;  // When the first certificate of the chain expires.
  std::string identity;
  std::vector<std::string> units;
  std::string serial;
  Lineage lineage;

  bool operator==(const Stamp&) const = default;
};

// Also takes the certificate out of the session: libssl would decode it again for each ticket that it makes or reads.
[[nodiscard]] bool write_stamp(SSL_SESSION& session, const Stamp& stamp);
[[nodiscard]] std::optional<Stamp> read_stamp(SSL_SESSION& session);

}  // namespace ternmq::tls
