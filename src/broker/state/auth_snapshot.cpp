#include "broker/state/auth_snapshot.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/state/revocation.hpp"
#include "config/validate/password_file.hpp"

namespace ternmq::broker {

Device Device::parse(std::string_view text) {
  std::vector<std::string_view> words = split(text, ' ');
  words.resize(5);
  const auto time = [](std::string_view word) { return std::int64_t{parse_number<std::uint32_t>(word).value_or(0)}; };
  return {words[0] == "listed", time(words[1]), time(words[2]), std::string(words[3]), std::string(words[4])};
}

std::string Device::to_text() const {
  return fmt::format("{} {} {} {} {}", is_listed ? "listed" : "seen", first_seen, last_seen, address, serial);
}

AuthSnapshot::AuthSnapshot(const MetadataStore& metadata, Crypto& crypto)
    : tickets(StoredTicketSecrets::from_text(metadata.find(MetadataStore::Section::state, StoredTicketSecrets::entry),
                                             crypto)) {
  using enum MetadataStore::Section;
  for (const auto& [name, entry] : metadata.all(device)) {
    if (entry.starts_with("listed")) {
      listed.push_back(name);
    }
  }
  for (const auto& [number, since] : metadata.all(serial)) {
    revoked_serials.push_back(digest_of_text(number, crypto));
  }
  std::ranges::sort(revoked_serials);
  for (const auto& [name, since] : metadata.all(identity)) {
    revoked_identities.push_back(name);
  }
  for (const auto& [name, since] : metadata.all(certificate)) {
    const Revocation revoked{certificate, name};
    revoked_certificates.push_back(digest_of_text(issuer_text(revoked.issuer()), crypto) ^
                                   digest_of_text(revoked.serial(), crypto));
  }
  std::ranges::sort(revoked_certificates);
  for (const auto& [name, text] : metadata.all(account)) {
    const auto hash = config::parse_hash(text);
    const auto entry = accounts.emplace(name, hash && config::is_affordable(*hash) ? hash : std::nullopt).first;
    if (!any_hash) {
      any_hash = entry->second;
    }
  }
  for (const auto& [name, text] : metadata.all(lineage)) {
    if (const auto basis = LoginBasis::parse(text)) {
      stored_bases.emplace(parse_number<Digest>(name, 16).value_or(0), *basis);
    }
  }
}

Digest digest_of_text(std::string_view text, Crypto& crypto) {
  const auto whole = crypto.sha256(to_bytes(text));
  TERNMQ_ASSERT(whole.has_value());
  return truncate_digest(*whole);
}

}  // namespace ternmq::broker
