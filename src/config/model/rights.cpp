#include "config/model/rights.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ternmq::config {

Role role_of(const Access& access, std::string_view identity, Role in_certificate) {
  for (const auto& [role, listed] :
       {std::pair{Role::management, &access.management}, std::pair{Role::operator_role, &access.operators},
        std::pair{Role::service, &access.services}}) {
    if (std::ranges::count(*listed, identity) != 0) {
      return role;
    }
  }
  return access.roles_from_certificates != RolesFrom::none ? in_certificate : Role::device;
}

bool counts_units(const Access& access, bool is_from_own_ca) {
  return access.roles_from_certificates == RolesFrom::any_ca ||
         (access.roles_from_certificates == RolesFrom::own_ca && is_from_own_ca);
}

std::string advice_on_unit(Role role, std::string_view identity) {
  return fmt::format(
      R"(under [access], add {} to {}s, or set roles_from_certificates = "any_ca" if every CA verifies the OU)",
      quote(identity), role_names[std::to_underlying(role)]);
}

std::string given_identity(const Listener& listener, const Address& client) {
  if (listener.login == Login::anonymous) {
    return listener.identity;
  }
  const std::string address = to_string(client);
  const auto named = listener.address_identities.find(address);
  return named != listener.address_identities.end() ? named->second : address;
}

std::string as_written(const Rule& rule, Dialect dialect, bool is_publish) {
  const bool is_toml = dialect == Dialect::ternmq;
  std::string pattern;
  for (const char c : rule.pattern) {
    if (c == identity_mark) {
      pattern += is_toml ? "{id}" : "%u";
    } else {
      pattern += c == client_id_mark ? "%c" : std::string(1, c);
    }
  }
  const bool denies = rule.effect == Effect::deny;
  if (is_toml) {
    return fmt::format("{}{} = [{}]", denies ? R"(effect = "deny", )" : "", is_publish ? "publish" : "subscribe",
                       quote(pattern));
  }
  const std::string access = std::string(rule.subscribe ? "read" : "") + (rule.publish ? "write" : "");
  return fmt::format("{} {}", denies ? "deny" : access, pattern);
}

}  // namespace ternmq::config
