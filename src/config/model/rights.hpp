// Logic about roles and rules that the broker, ternmq-ctl and the builder share.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::config {

// The role of a client with a certificate. The lists in [access] override the certificate's role.
[[nodiscard]] Role role_of(const Access& access, std::string_view identity, Role in_certificate = Role::device);
// Whether a certificate's organisational unit (OU) may give a role. `is_from_own_ca` is true if a CA made by ternmq-ctl
// or the builder issued it directly.
[[nodiscard]] bool counts_units(const Access& access, bool is_from_own_ca);
// Advice on how to grant the role, for a certificate whose OU is ignored.
[[nodiscard]] std::string advice_on_unit(Role role, std::string_view identity);
// The client's identity under `anonymous` or `address` login.
[[nodiscard]] std::string given_identity(const Listener& listener, const Address& client);
// The rule in the syntax of the user's file.
[[nodiscard]] std::string as_written(const Rule& rule, Dialect dialect, bool is_publish);

}  // namespace ternmq::config
