#include "broker/state/ticket_secrets.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ternmq::broker {
namespace {
constexpr std::string_view version = "1";
}  // namespace

StoredTicketSecrets StoredTicketSecrets::from_text(std::string_view text, Crypto& crypto) {
  std::vector<std::string_view> words = split(text, ' ');
  words.resize(4);
  StoredTicketSecrets stored;
  const auto made_at_s = parse_number<std::uint32_t>(words[1]);
  if (words[0] == version && made_at_s && parse_hex(words[2], stored.secrets[0]) &&
      parse_hex(words[3], stored.secrets[1])) {
    stored.made_at = WallTime{std::chrono::seconds{*made_at_s}};
  } else {
    crypto.fill_random(stored.secrets[0]);
    crypto.fill_random(stored.secrets[1]);
  }
  return stored;
}

std::string StoredTicketSecrets::to_text() const {
  return fmt::format("{} {} {} {}", version, made_at.value_or(WallTime{}).time_since_epoch().count(),
                     to_hex(secrets[0]), to_hex(secrets[1]));
}

}  // namespace ternmq::broker
