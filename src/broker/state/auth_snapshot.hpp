// The accounts, listed devices and revocations set by management commands, and the secrets of TLS tickets. It is
// immutable: a change makes a new snapshot, which all shards then share.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/model/login_basis.hpp"
#include "broker/state/metadata_store.hpp"
#include "broker/state/ticket_secrets.hpp"

namespace ternmq::broker {

// An entry of the registry. Times are seconds since the Unix epoch, and 0 for never.
struct Device {
  bool is_listed = false;
  std::int64_t first_seen = 0;
  std::int64_t last_seen = 0;
  std::string address;
  std::string serial;

  // The text form in the metadata store. Missing fields keep their defaults.
  [[nodiscard]] static Device parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;
};

// The metadata store's value for a removed account. It hides any account of that name in the password file.
inline constexpr std::string_view no_account = "-";

struct AuthSnapshot {
  AuthSnapshot(const MetadataStore& metadata, Crypto& crypto);

  std::vector<std::string> listed;  // These four are sorted.
  std::vector<std::string> revoked_identities;
  std::vector<Digest> revoked_serials;
  std::vector<Digest> revoked_certificates;  // As `Trust::revoked`.
  std::map<std::string, std::optional<config::PasswordHash>, std::less<>> accounts;
  std::optional<config::PasswordHash> any_hash;  // The hash of any one account that is not removed.
  std::map<Digest, LoginBasis> stored_bases;     // For checking the wills stored by earlier runs.
  StoredTicketSecrets tickets;
};

[[nodiscard]] Digest digest_of_text(std::string_view text, Crypto& crypto);

}  // namespace ternmq::broker
