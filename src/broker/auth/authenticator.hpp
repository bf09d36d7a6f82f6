// Authenticates a client by its certificate, password, token or address, and revalidates it when the settings change.
#pragma once
#include <expected>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"
#include "broker/state/login_throttle.hpp"

namespace ternmq::broker {

class JournalWriter;
class TimeFloor;
struct ShardContext;

struct LoginRefusal {
  mqtt::Reason reason;
  std::string detail;  // Only logged. The client is sent just the reason code.
};

class Authenticator : Pinned {
 public:
  Authenticator(ShardContext& context, JournalWriter& journal, TimeFloor& time_floor)
      : context_(context), journal_(journal), time_floor_(time_floor) {}

  // About half a millisecond. A costlier hash is checked in the background, and the result is left in `PendingConnect`.
  static constexpr std::uint32_t rounds_in_turn_max = 1000;

  // The work still needed to authenticate this client, in hash rounds.
  [[nodiscard]] std::uint32_t cost(const Connection& connection) const;
  // The hash to check the password against. Null if this is not a password login.
  [[nodiscard]] const config::PasswordHash* hash_to_try(const Connection& connection) const;
  [[nodiscard]] Bytes password_of(const Connection& connection) const;
  // Authenticates the client, and records digests of its credentials in its `PendingConnect`.
  [[nodiscard]] std::expected<Principal, LoginRefusal> client_identity(const Connection& connection);

  // Runs on the session's home shard. Copies the credential digests to the connection and revalidates them. Returns
  // null if this shard's settings allow the login.
  [[nodiscard]] const mqtt::Violation* admit(Connection& connection);
  // Checks a login against the current settings. Returns null if it is still allowed.
  [[nodiscard]] const mqtt::Violation* revalidate(const Connection& connection, const Actor& actor) const;
  // Whether the current settings reject the offline client that left a will. `serial` and `issuer` are the digests
  // stored with the will.
  [[nodiscard]] bool forbids_will(const Actor& actor, Digest serial, Digest issuer) const;
  [[nodiscard]] RunTime ends_at(const Connection& connection) const;

  // For an HTTP client that has presented a certificate.
  [[nodiscard]] bool is_operator(const Connection& connection);

 private:
  [[nodiscard]] std::expected<void, LoginRefusal> check_password(const Connection& connection);
  [[nodiscard]] std::expected<std::string, LoginRefusal> check_token(const Connection& connection);
  [[nodiscard]] const config::PasswordHash* account(const config::Listener& listener, std::string_view name) const;
  [[nodiscard]] LoginThrottle::Key lockout_key(const Connection& connection) const;
  [[nodiscard]] const mqtt::Violation* revalidate(ListenerIndex listener, Digest serial,
                                                  const ChainDigests& lineage) const;
  [[nodiscard]] const mqtt::Violation* revalidate(const Actor& actor) const;
  [[nodiscard]] bool has_lost_key(ListenerIndex listener, Digest serial) const;
  [[nodiscard]] const LoginBasis* find_basis(Digest issuer) const;
  void store_basis(const LoginBasis& basis);
  [[nodiscard]] config::Role role_for(ListenerIndex listener, std::string_view identity, config::Role in_certificate,
                                      const ChainDigests& lineage) const;
  // Also warns if the certificate names a role in an organisational unit (OU) that is ignored.
  [[nodiscard]] config::Role grant_role(const Connection& connection);
  [[nodiscard]] bool is_same_login(const Connection& connection, const Actor& actor, const ChainDigests& lineage) const;

  ShardContext& context_;
  JournalWriter& journal_;
  TimeFloor& time_floor_;
  // Connections refer to these by a 16-bit index. Once the table is full, a connection without an entry is closed at
  // the next change of settings.
  std::vector<LoginBasis> bases_;
  std::map<Digest, std::uint16_t> basis_indices_;
  std::set<Digest> stored_bases_;  // Those written to storage since this process started.
};

}  // namespace ternmq::broker
