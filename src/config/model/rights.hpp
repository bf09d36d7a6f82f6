// What the broker, ternmq-ctl and the builder all say of roles and rules.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::config {

// Of a client with a certificate. The lists of [access] come before what the certificate says.
[[nodiscard]] Role role_of(const Access& access, std::string_view identity, Role in_certificate = Role::device);
// Whether a certificate's unit gives a role. `is_from_own_ca` if a CA of ternmq-ctl or the builder issued it directly.
[[nodiscard]] bool counts_units(const Access& access, bool is_from_own_ca);
// For a unit that does not count: how to give that role.
[[nodiscard]] std::string advice_on_unit(Role role, std::string_view identity);
// Under the two logins that ask the client for nothing.
[[nodiscard]] std::string given_identity(const Listener& listener, const Address& client);
// As the user's own file would have it.
[[nodiscard]] std::string as_written(const Rule& rule, Dialect dialect, bool is_publish);

}  // namespace ternmq::config
