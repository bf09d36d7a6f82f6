// The cryptography that the broker uses, without the library behind it.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "base/buffer.hpp"
#include "base/time.hpp"
#include "config/blob/blob.hpp"
#include "platform/machine.hpp"
#include "platform/supervisor.hpp"

namespace ternmq {

// One connection's TLS state. It may move to another shard's Crypto, after `release`.
class TlsChannel : Pinned {
 public:
  virtual ~TlsChannel() = default;
};

inline Digest truncate_digest(const config::Fingerprint& sha256) {
  Digest digest = 0;
  std::memcpy(&digest, sha256.data(), sizeof(digest));
  return digest;
}

// The text that is hashed to get the digest of an issuer's name. `name_hash` is as openssl x509 -issuer_hash prints it.
inline std::string issuer_text(std::string_view name_hash) { return std::string("issuer ").append(name_hash); }

// Digests of the CAs in a client's certificate chain, to look up in `Trust`. Many clients share the same ones.
struct ChainDigests {
  Digest anchor = 0;
  Digest issuer = 0;  // Of the issuer's name.
  std::vector<Digest> intermediates;

  // Whether the client's certificate or an intermediate is in a list like `Trust::revoked`.
  [[nodiscard]] bool is_on(const std::vector<Digest>& revoked, Digest serial) const {
    const auto is_listed = [&](Digest it) { return std::ranges::binary_search(revoked, it); };
    return is_listed(issuer ^ serial) || std::ranges::any_of(intermediates, is_listed);
  }

  auto operator<=>(const ChainDigests&) const = default;
};

// New session tickets are made with the first. Those of the second are still accepted.
using TicketSecrets = std::array<std::array<std::uint8_t, 32>, 2>;
// The longest that TLS 1.3 allows. A device may stay connected for days before it needs its ticket.
inline constexpr std::chrono::days ticket_lifetime{7};

// The claims of a valid JWT.
struct Claims {
  std::string identity;
  WallTime end;
  Digest signer = 0;
};

// What a finished handshake says of the client.
struct TlsPeer {
  std::string identity;            // Of its certificate or pre-shared key. Empty if there is no single one.
  std::vector<std::string> units;  // The subject's organisational units.
  std::string suite;               // Version and cipher, for the log.
  bool resumed = false;
  std::string serial;  // In lower-case hex, without leading zeros. Empty without a certificate.
  ChainDigests chain_digests;
  Digest pre_shared_key = 0;       // As in `Trust`.
  WallTime end = WallTime::max();  // The earliest expiry in its certificate chain.
};

struct TlsProgress {
  enum class Status : std::uint8_t { open, established, closed, failed };

  Status status = Status::open;  // `established` is reported once, by the handshake's last step.
  std::size_t consumed = 0;      // The caller keeps the rest, and offers it again.
  std::string failure;           // For the log.
};

// One per shard, called on that shard's thread.
class Crypto : public config::BlobCrypto {
 public:
  // Applies to new handshakes and token checks. Existing channels keep their settings.
  virtual void use(SharedSetup setup) = 0;
  // Call it before the first `accept`.
  virtual void use_ticket_secrets(const TicketSecrets& secrets) = 0;

  virtual void fill_random(MutableBytes out) = 0;
  // Only for the WebSocket handshake, which requires SHA-1 but does not rely on its security.
  [[nodiscard]] virtual std::array<std::uint8_t, 20> sha1(Bytes bytes) = 0;
  // An error completes the sentence "its token ...".
  [[nodiscard]] virtual std::expected<Claims, std::string> check_token(ListenerIndex listener, std::string_view token,
                                                                       WallTime now) = 0;
  // Compares in constant time. This is the only function that may be called from `Machine::run_in_background`.
  [[nodiscard]] virtual bool password_matches(const config::PasswordHash& hash, Bytes password) = 0;
  // With a new salt. Nothing if the library fails. This may be called from `Supervisor::run_job`.
  [[nodiscard]] virtual std::optional<config::PasswordHash> hash_new_password(Bytes password) = 0;

  // How many connections the whole broker has, which bounds what is remembered of their certificates.
  virtual void note_connections(std::size_t /*count*/) {}
  // Null if the library is out of memory.
  virtual std::unique_ptr<TlsChannel> accept(ListenerIndex listener, WallTime now) = 0;
  virtual std::unique_ptr<TlsChannel> connect(std::size_t bridge, const std::string& host, WallTime now) = 0;
  // Advances the handshake. When it is established, `channel` may be replaced and `peer` is filled.
  virtual TlsProgress advance_handshake(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply,
                                        TlsPeer& peer) = 0;

  // Appends the plaintext of whole records. An alert may be appended to `reply`.
  virtual TlsProgress open(TlsChannel& channel, Bytes wire, Buffer& plaintext, Buffer& reply) = 0;
  [[nodiscard]] virtual bool seal(TlsChannel& channel, Bytes plaintext, Buffer& wire) = 0;
  virtual void seal_close_notify(TlsChannel& channel, Buffer& wire) = 0;

  // Wipes the channel's keys from this shard's cache. Call it before the channel moves or is destroyed.
  virtual void release(TlsChannel& channel) = 0;
};

}  // namespace ternmq
