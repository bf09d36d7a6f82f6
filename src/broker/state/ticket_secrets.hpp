// The secrets behind TLS session tickets, as the metadata store keeps them.
#pragma once
#include <optional>
#include <string>

#include "platform/crypto.hpp"

namespace ternmq::broker {

struct StoredTicketSecrets {
  static constexpr std::string_view entry = "tickets";

  // Gives new secrets, without a date, if the text is empty or of another version.
  [[nodiscard]] static StoredTicketSecrets from_text(std::string_view text, Crypto& crypto);
  [[nodiscard]] std::string to_text() const;

  std::optional<WallTime> made_at;
  TicketSecrets secrets{};
};

}  // namespace ternmq::broker
