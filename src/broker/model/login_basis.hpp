// What the logins of a whole fleet have in common. A will keeps its digest, and is judged by it once its client is
// gone.
#pragma once
#include <optional>
#include <string>

#include "platform/crypto.hpp"

namespace ternmq::broker {

struct LoginBasis {
  Lineage chain;  // Of the certificate or the token.
  config::Role role_in_certificate = config::Role::device;
  Digest issuer = 0;  // The digest of `to_text`, since authorities' names repeat. 0 if nobody vouched.

  // As the ledger has it, which leaves `issuer` to the entry's name.
  [[nodiscard]] static std::optional<LoginBasis> parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;
};

}  // namespace ternmq::broker
