// The secrets behind TLS session tickets, as the metadata store keeps them.
#pragma once
#include "broker/state/metadata_store.hpp"
#include "platform/crypto.hpp"

namespace ternmq::broker {

struct StoredTicketSecrets {
  static constexpr std::string_view entry = "tickets";

  // Gives new secrets, without a date, if the store has none.
  [[nodiscard]] static StoredTicketSecrets read(const MetadataStore& metadata, Crypto& crypto);
  [[nodiscard]] std::string to_text() const;

  std::optional<WallTime> made_at;
  TicketSecrets secrets{};
};

}  // namespace ternmq::broker
