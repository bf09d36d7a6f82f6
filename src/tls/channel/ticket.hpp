// The client details that a TLS session ticket carries in place of the certificate.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "platform/crypto.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// Resumption checks no certificate, and issues a new ticket. So the data from the full handshake is copied from ticket
// to ticket.
struct TicketData {
  WallTime end;  // The earliest expiry in the certificate chain.
  config::IdentityFrom identity_from{};
  std::string identity;
  std::vector<std::string> units;
  std::string serial;
  ChainDigests chain_digests;

  bool operator==(const TicketData&) const = default;
};

// Also takes the certificate out of the session: libssl would decode it again for each ticket that it makes or reads.
[[nodiscard]] bool write_ticket_data(SSL_SESSION& session, const TicketData& ticket_data);
[[nodiscard]] std::optional<TicketData> read_ticket_data(SSL_SESSION& session);

}  // namespace ternmq::tls
