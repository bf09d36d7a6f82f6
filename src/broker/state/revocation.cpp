#include "broker/state/revocation.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace ternmq::broker {
namespace {

bool is_lower_hex(std::string_view digits) {
  return !digits.empty() && digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// Accepts the forms that OpenSSL prints. Empty if it is none of them.
std::string normal_serial(std::string_view written) {
  std::string digits = to_lower(written);
  digits.erase(0, digits.starts_with("0x") ? 2 : 0);
  std::erase(digits, ':');
  if (digits.size() > 128 || !is_lower_hex(digits)) {
    return {};
  }
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1));
}

}  // namespace

std::expected<Revocation, std::string> Revocation::parse(std::string_view word) {
  using Section = MetadataStore::Section;
  const std::size_t equals = word.find('=');
  if (equals == std::string_view::npos) {
    // Devices are often named by a MAC address or a UUID.
    if (!normal_serial(word).empty()) {
      return std::unexpected(
          fmt::format("{} could be a serial number or an identity; write serial={} or identity={}, or give ternmq-ctl "
                      "the certificate's file",
                      quote(word), word, word));
    }
    return Revocation{Section::identity, std::string(word)};
  }
  const std::string kind = to_lower(word.substr(0, equals));
  const std::string_view value = word.substr(equals + 1);
  if (kind == MetadataStore::name_of(Section::identity)) {
    return Revocation{Section::identity, std::string(value)};
  }
  if (kind == MetadataStore::name_of(Section::serial)) {
    if (std::string number = normal_serial(value); !number.empty()) {
      return Revocation{Section::serial, std::move(number)};
    }
    return std::unexpected(quote(word) + " is not a serial number in hex, as openssl x509 -serial prints it");
  }
  if (kind == MetadataStore::name_of(Section::certificate)) {
    const Revocation written{Section::certificate, to_lower(value)};
    const std::string number = value.contains(':') ? normal_serial(written.serial()) : "";
    if (written.issuer().size() == 8 && is_lower_hex(written.issuer()) && !number.empty()) {
      return Revocation{Section::certificate, fmt::format("{}:{}", written.issuer(), number)};
    }
    return std::unexpected(quote(word) +
                           " is not certificate=ISSUER:SERIAL, as openssl x509 -issuer_hash -serial prints the two");
  }
  return std::unexpected(quote(word) + " is none of identity=NAME, serial=HEX and certificate=ISSUER:SERIAL");
}

std::string Revocation::to_word() const { return fmt::format("{}={}", MetadataStore::name_of(section), name); }

Json Revocation::to_json() const {
  const std::string_view kind = MetadataStore::name_of(section);
  if (section == MetadataStore::Section::certificate) {
    return {{"kind", kind}, {"serial", serial()}, {"issuer", issuer()}};
  }
  return {{"kind", kind}, {kind, name}};
}

}  // namespace ternmq::broker
