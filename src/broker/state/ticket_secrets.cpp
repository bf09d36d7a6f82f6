#include "broker/state/ticket_secrets.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ternmq::broker {

StoredTicketSecrets StoredTicketSecrets::read(const MetadataStore& metadata, Crypto& crypto) {
  std::vector<std::string_view> words = split(metadata.find(MetadataStore::Section::state, entry), ' ');
  words.resize(3);
  StoredTicketSecrets stored;
  const auto made_at_s = parse_number<std::uint32_t>(words[0]);
  if (made_at_s && parse_hex(words[1], stored.secrets[0]) && parse_hex(words[2], stored.secrets[1])) {
    stored.made_at = WallTime{std::chrono::seconds{*made_at_s}};
  } else {
    crypto.fill_random(stored.secrets[0]);
    crypto.fill_random(stored.secrets[1]);
  }
  return stored;
}

std::string StoredTicketSecrets::to_text() const {
  return fmt::format("{} {} {}", made_at.value_or(WallTime{}).time_since_epoch().count(), to_hex(secrets[0]),
                     to_hex(secrets[1]));
}

}  // namespace ternmq::broker
