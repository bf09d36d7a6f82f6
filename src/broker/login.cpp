#include "broker/login.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {

using mqtt::Reason;

std::uint32_t Login::cost(const Connection& connection) const {
  const config::PasswordHash* const hash = hash_to_try(connection);
  return hash == nullptr || core_.commons.lockout.is_locked(lockout_key(connection), core_.now.run) ? 0 : hash->rounds;
}

std::expected<Principal, LoginRefusal> Login::identify(const Connection& connection) {
  const config::Listener& listener = core_.listener_of(connection);
  const Arrival& arrival = *connection.arrival;
  Principal principal{.policy = listener.policy.get()};
  switch (listener.login) {
    case config::Login::certificate:
      if (arrival.certificate.identity.empty()) {
        return std::unexpected(
            LoginRefusal{Reason::not_authorized, "its certificate does not name exactly one identity"});
      }
      principal.identity = arrival.certificate.identity;
      principal.role = role_of(arrival.certificate);
      principal.has_certificate = true;
      break;
    case config::Login::password:
      if (!arrival.connect.user_name.empty() || !listener.allow_anonymous) {
        if (auto checked = check_password(connection); !checked) {
          return std::unexpected(std::move(checked.error()));
        }
      }
      [[fallthrough]];
    case config::Login::claimed:
      principal.identity = arrival.connect.user_name;
      break;
    case config::Login::jwt:
      return std::unexpected(LoginRefusal{Reason::not_authorized, "its token cannot be checked"});
    case config::Login::anonymous:
      principal.identity = listener.identity;
      break;
    case config::Login::address:
      principal.identity = to_string(connection.remote.address);
      if (const auto named = listener.address_identities.find(principal.identity);
          named != listener.address_identities.end()) {
        principal.identity = named->second;
      }
      break;
  }
  return principal;
}

// An unknown name is tried against another account's hash, so that the time taken does not reveal which names exist.
const config::PasswordHash* Login::hash_to_try(const Connection& connection) const {
  const config::Listener& listener = core_.listener_of(connection);
  const std::string_view name = connection.arrival->connect.user_name;
  if (listener.login != config::Login::password || name.empty() || listener.accounts->empty()) {
    return nullptr;
  }
  const auto account = listener.accounts->find(name);
  return &(account != listener.accounts->end() ? account : listener.accounts->begin())->second;
}

std::expected<void, LoginRefusal> Login::check_password(const Connection& connection) {
  const mqtt::Connect& connect = connection.arrival->connect;
  const bool is_mosquitto = core_.config.dialect == config::Dialect::mosquitto;
  const auto refuse = [&](std::string_view why) {
    return std::unexpected(LoginRefusal{is_mosquitto ? Reason::not_authorized : Reason::bad_user_name_or_password,
                                        fmt::format("user {} {}", quote(connect.user_name), why)});
  };
  if (connect.user_name.empty()) {
    return std::unexpected(LoginRefusal{Reason::not_authorized, "it gave no user name"});
  }
  const Lockout::Key key = lockout_key(connection);
  if (core_.commons.lockout.is_locked(key, core_.now.run)) {
    return refuse("is locked out at this address, after too many wrong passwords");
  }
  Bytes password = connect.password;
  if (is_mosquitto) {  // It hashed a C string, and some devices send the terminator.
    password = {password.begin(), std::ranges::find(password, 0)};
  }
  const config::PasswordHash* const hash = hash_to_try(connection);
  if (hash != nullptr && core_.crypto.password_matches(*hash, password) && key.is_account && !password.empty()) {
    core_.commons.lockout.note_success(key, core_.now.run);
    return {};
  }
  core_.commons.lockout.note_failure(key, core_.now.run);
  return refuse(key.is_account ? "gave a wrong password" : "has no account");
}

Lockout::Key Login::lockout_key(const Connection& connection) const {
  const Address& address = connection.remote.address;
  const std::string_view name = connection.arrival->connect.user_name;
  // An IPv6 host picks freely from its /64.
  std::string key(to_text(Bytes(address.bytes).first(address.is_v4() ? 16 : 8)));
  return {core_.commons.hash(key.append(name)), core_.listener_of(connection).accounts->contains(name)};
}

config::Role Login::role_of(const TlsPeer& certificate) const {
  using config::Role;
  const config::Access& access = core_.config.access;
  for (const auto& [role, listed] :
       {std::pair{Role::management, &access.management}, std::pair{Role::operator_role, &access.operators},
        std::pair{Role::service, &access.services}}) {
    if (std::ranges::count(*listed, certificate.identity) != 0) {
      return role;
    }
  }
  for (const Role role : {Role::operator_role, Role::service}) {
    const auto unit = fmt::format("{}{}", config::role_unit_prefix, config::role_names[static_cast<std::size_t>(role)]);
    if (access.roles_from_certificates && std::ranges::count(certificate.units, unit) != 0) {
      return role;
    }
  }
  return Role::device;
}

}  // namespace ternmq::broker
