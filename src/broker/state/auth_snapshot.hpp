// What management has decided about logins. It never changes: a command makes a new one, which all shards then share.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/model/login_basis.hpp"
#include "broker/state/ledger.hpp"

namespace ternmq::broker {

// An entry of the registry. Times are seconds since the Unix epoch, and 0 for never.
struct Device {
  bool is_listed = false;
  std::int64_t first_seen = 0;
  std::int64_t last_seen = 0;
  std::string address;
  std::string serial;

  // As the ledger has it. What is missing keeps its default.
  [[nodiscard]] static Device parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;
};

// Stands in the ledger for an account that was removed, so that it hides the one in the password file.
inline constexpr std::string_view no_account = "-";

struct AuthSnapshot {
  AuthSnapshot(const Ledger& ledger, Crypto& crypto);

  std::vector<std::string> listed;  // These four are sorted.
  std::vector<std::string> revoked_identities;
  std::vector<Digest> revoked_serials;
  std::vector<Digest> revoked_certificates;  // As `Trust::revoked`.
  std::map<std::string, std::optional<config::PasswordHash>, std::less<>> accounts;
  std::optional<config::PasswordHash> any_hash;  // Of those accounts that are not removed.
  std::map<Digest, LoginBasis> stored_bases;     // Of the wills of earlier runs.
};

[[nodiscard]] Digest digest_of_text(std::string_view text, Crypto& crypto);

}  // namespace ternmq::broker
