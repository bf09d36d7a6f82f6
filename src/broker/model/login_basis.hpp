// The part of a login that many clients share: the issuer chain and the role in the certificate. A will keeps its
// digest, so that the will can be checked again after its client has disconnected.
#pragma once
#include <optional>
#include <string>

#include "platform/crypto.hpp"

namespace ternmq::broker {

struct LoginBasis {
  ChainDigests chain;  // Of the certificate or the token.
  config::Role role_in_certificate = config::Role::device;
  // The digest of `to_text`, since CA names are not unique. 0 without a certificate or token.
  Digest issuer = 0;

  // The text form in the metadata store. It omits `issuer`, which is the entry's name.
  [[nodiscard]] static std::optional<LoginBasis> parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;
};

}  // namespace ternmq::broker
