// Decides who a client is, from its certificate, its password, its token or its address, and whether that still holds.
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
  std::string detail;  // For the log. The client learns no more than the reason.
};

class Authenticator : Pinned {
 public:
  Authenticator(ShardContext& context, JournalWriter& journal, TimeFloor& time_floor)
      : context_(context), journal_(journal), time_floor_(time_floor) {}

  // About half a millisecond. A costlier hash is checked in the background, and its verdict left in the arrival.
  static constexpr std::uint32_t rounds_in_turn_max = 1000;

  // The rounds of hashing that this client's login still takes.
  [[nodiscard]] std::uint32_t cost(const Connection& connection) const;
  // Null if it is no password login.
  [[nodiscard]] const config::PasswordHash* hash_to_try(const Connection& connection) const;
  [[nodiscard]] Bytes password_of(const Connection& connection) const;
  // Notes the proof in the arrival.
  [[nodiscard]] std::expected<Principal, LoginRefusal> client_identity(const Connection& connection);

  // On the session's home: keeps the arrival's proof with the connection. Null if this shard's settings admit it.
  [[nodiscard]] const mqtt::Violation* admit(Connection& connection);
  // Null while they still do.
  [[nodiscard]] const mqtt::Violation* objection_to(const Connection& connection, const Actor& actor) const;
  // The same for a client that has left its will behind, with the `serial` of its proof and the `issuer` of its basis.
  [[nodiscard]] bool bars(const Actor& actor, Digest serial, Digest issuer) const;
  [[nodiscard]] RunTime ends_at(const Connection& connection) const;

  // For an HTTP client that has shown a certificate.
  [[nodiscard]] bool is_operator(const Connection& connection);

 private:
  [[nodiscard]] std::expected<void, LoginRefusal> check_password(const Connection& connection);
  [[nodiscard]] std::expected<std::string, LoginRefusal> check_token(const Connection& connection);
  [[nodiscard]] const config::PasswordHash* account(const config::Listener& listener, std::string_view name) const;
  [[nodiscard]] LoginThrottle::Key lockout_key(const Connection& connection) const;
  [[nodiscard]] const mqtt::Violation* objection_to(ListenerIndex listener, Digest serial,
                                                    const Lineage& lineage) const;
  [[nodiscard]] const mqtt::Violation* objection_to(const Actor& actor) const;
  [[nodiscard]] const LoginBasis* basis_named(Digest issuer) const;
  void store_basis(const LoginBasis& basis);
  [[nodiscard]] config::Role role_for(ListenerIndex listener, std::string_view identity, config::Role in_certificate,
                                      const Lineage& lineage) const;
  // Also logs a unit that does not count.
  [[nodiscard]] config::Role grant_role(const Connection& connection);
  [[nodiscard]] bool is_same_login(const Connection& connection, const Actor& actor, const Lineage& lineage) const;

  ShardContext& context_;
  JournalWriter& journal_;
  TimeFloor& time_floor_;
  // A proof has the index. Past the last that it can have, a connection ends at the next change of settings.
  std::vector<LoginBasis> bases_;
  std::map<Digest, std::uint16_t> basis_indices_;
  std::set<Digest> stored_bases_;  // In this run.
};

}  // namespace ternmq::broker
