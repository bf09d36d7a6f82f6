// A revoked certificate, identity or serial number, in its command form and its stored form.
#pragma once
#include <expected>

#include "base/json.hpp"
#include "broker/state/metadata_store.hpp"

namespace ternmq::broker {

struct Revocation {
  // In the order in which they are listed.
  static constexpr std::array sections{MetadataStore::Section::certificate, MetadataStore::Section::identity,
                                       MetadataStore::Section::serial};

  MetadataStore::Section section;
  std::string name;  // For a certificate: the hash of its issuer's name, a colon and its serial number.

  // From certificate=ISSUER:SERIAL, identity=NAME, serial=HEX, or a bare name that cannot be a serial number.
  [[nodiscard]] static std::expected<Revocation, std::string> parse(std::string_view word);
  [[nodiscard]] std::string to_word() const;
  [[nodiscard]] Json to_json() const;

  // For a certificate only.
  [[nodiscard]] std::string_view issuer() const { return std::string_view(name).substr(0, name.find(':')); }
  [[nodiscard]] std::string_view serial() const { return std::string_view(name).substr(name.find(':') + 1); }
};

}  // namespace ternmq::broker
