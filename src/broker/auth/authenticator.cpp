#include "broker/auth/authenticator.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/dynamic_authorizer.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/auth/web_origin.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "config/model/rights.hpp"
#include "platform/session_key.hpp"

namespace ternmq::broker {
namespace {

using config::Role;
using mqtt::Reason;
using mqtt::Violation;

constexpr std::uint32_t token_cost = 400;
constexpr std::size_t bases_max = UINT16_MAX;

constexpr Violation revoked{Reason::not_authorized, "its certificate is revoked"};
constexpr Violation identity_revoked{Reason::not_authorized, "its identity is revoked"};
constexpr Violation without_crl{Reason::not_authorized, "crlfile has no list from the issuer of its certificate"};
constexpr Violation not_trusted{Reason::not_authorized, "the listener no longer trusts its CA or JWT key"};
constexpr Violation key_removed{Reason::not_authorized, "its pre-shared key was changed or removed"};
constexpr Violation disabled{Reason::not_authorized, "dynamic security has disabled its account"};
constexpr Violation other_client_id{Reason::not_authorized, "dynamic security ties its account to another client id"};
constexpr Violation not_listed{Reason::not_authorized, "it is not in the registry's allowlist"};
constexpr Violation not_in_allow_from{Reason::not_authorized, "it is not in the listener's allow_from"};
constexpr Violation login_changed{Reason::not_authorized,
                                  "its account, its role or the listener's login method has changed"};

std::uint32_t hash_prefix_of(const config::PasswordHash& hash) {
  std::uint32_t start = 0;
  std::memcpy(&start, hash.digest.data(), sizeof(start));
  return start;
}

std::uint32_t second_of(WallTime time) {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(time.time_since_epoch().count(), 0, UINT32_MAX));
}

bool has_result_for(const PendingConnect& connect_info, const config::PasswordHash& hash) {
  return connect_info.verdict != nullptr && connect_info.verdict->hash == hash;
}

bool lacks_crl(const Trust& trust, const ChainDigests& lineage) {
  return !trust.crl_issuers.empty() && !std::ranges::binary_search(trust.crl_issuers, lineage.issuer);
}

// Null for an anonymous client too.
const config::dynsec::Client* dynamic_client(const config::Access& access, const config::Listener& listener,
                                             std::string_view identity) {
  const auto* const user =
      listener.has_dynamic_accounts() ? access.dynamic_security->find(dynamic_user_of(listener, identity)) : nullptr;
  return user != nullptr ? user->client : nullptr;
}

Role role_in(const TlsPeer& certificate) {
  for (const Role role : {Role::operator_role, Role::service}) {
    const auto unit = fmt::format("{}{}", config::role_unit_prefix, config::role_names[static_cast<std::size_t>(role)]);
    if (std::ranges::count(certificate.units, unit) != 0) {
      return role;
    }
  }
  return Role::device;
}

}  // namespace

std::uint32_t Authenticator::cost(const Connection& connection) const {
  if (context_.listener_of(connection).login == config::Login::jwt) {
    return token_cost;
  }
  const config::PasswordHash* const hash = hash_to_try(connection);
  return hash == nullptr || has_result_for(*connection.connect_info, *hash) ||
                 context_.shared.login_throttle.is_locked(lockout_key(connection), context_.now.run,
                                                          context_.config.access)
             ? 0
             : hash->cost();
}

std::expected<Principal, LoginRefusal> Authenticator::client_identity(const Connection& connection) {
  const config::Listener& listener = context_.listener_of(connection);
  PendingConnect& connect_info = *connection.connect_info;
  const TlsPeer& certificate = connect_info.certificate;
  connect_info.credentials = {.serial = certificate.serial.empty()
                                            ? certificate.pre_shared_key
                                            : digest_of_text(certificate.serial, context_.crypto),
                              .end_s = certificate.serial.empty() ? UINT32_MAX : second_of(certificate.end),
                              .login = listener.login,
                              .role_in_certificate = role_in(certificate)};
  connect_info.login_basis = {certificate.chain_digests, connect_info.credentials.role_in_certificate};
  if (listener.is_control) {  // The socket's file permissions authenticate the client.
    return Principal{listener.identity, connection.listener, Role::operator_role, true};
  }
  const bool has_secret = listener.login == config::Login::jwt ||
                          (listener.login == config::Login::password && !connect_info.connect.user_name.empty());
  if (!connect_info.origin_refusal.empty() && !has_secret && has_login_without_secret(listener)) {
    return std::unexpected(LoginRefusal{Reason::not_authorized, connect_info.origin_refusal});
  }
  Principal principal{.listener = connection.listener};
  switch (listener.login) {
    case config::Login::certificate:
      if (certificate.identity.empty()) {
        return std::unexpected(
            LoginRefusal{Reason::not_authorized, "its certificate does not name exactly one identity"});
      }
      principal.identity = certificate.identity;
      principal.role = grant_role(connection);
      principal.has_certificate = true;
      break;
    case config::Login::psk:
      principal.identity = certificate.identity;
      break;
    case config::Login::password:
      if (!connect_info.connect.user_name.empty() || !listener.allow_anonymous) {
        if (auto checked = check_password(connection); !checked) {
          return std::unexpected(std::move(checked.error()));
        }
      }
      [[fallthrough]];
    case config::Login::claimed:
      principal.identity = connect_info.connect.user_name;
      break;
    case config::Login::jwt: {
      auto identity = check_token(connection);
      if (!identity) {
        return std::unexpected(std::move(identity.error()));
      }
      principal.identity = std::move(*identity);
      break;
    }
    case config::Login::anonymous:
    case config::Login::address:
      principal.identity = given_identity(listener, connection.remote.address);
      break;
  }
  if (connect_info.login_basis.chain.anchor != 0) {
    connect_info.login_basis.issuer = digest_of_text(connect_info.login_basis.to_text(), context_.crypto);
  }
  return principal;
}

std::expected<std::string, LoginRefusal> Authenticator::check_token(const Connection& connection) {
  PendingConnect& connect_info = *connection.connect_info;
  auto claims = context_.crypto.check_token(connection.listener, to_text(connect_info.connect.password),
                                            time_floor_.certificate_time());
  if (!claims) {
    return std::unexpected(LoginRefusal{Reason::bad_user_name_or_password, "its token " + claims.error()});
  }
  connect_info.credentials.ends_with_token = second_of(claims->end) <= connect_info.credentials.end_s;
  connect_info.credentials.end_s = std::min(connect_info.credentials.end_s, second_of(claims->end));
  connect_info.credentials.serial = claims->signer;
  connect_info.login_basis = {.chain = {.anchor = claims->signer}};
  return std::move(claims->identity);
}

const config::PasswordHash* Authenticator::account(const config::Listener& listener, std::string_view name) const {
  if (const auto* const client = dynamic_client(context_.config.access, listener, name)) {
    const std::optional<config::PasswordHash>& hash = client->password;
    return hash ? &*hash : nullptr;
  }
  if (const auto managed = context_.auth_snapshot->accounts.find(name);
      managed != context_.auth_snapshot->accounts.end()) {
    const std::optional<config::PasswordHash>& hash = managed->second;
    return hash ? &*hash : nullptr;
  }
  const auto found = listener.accounts->find(name);
  return found != listener.accounts->end() ? &found->second : nullptr;
}

// An unknown name is tried against another account's hash, so that the time taken does not reveal which names exist.
const config::PasswordHash* Authenticator::hash_to_try(const Connection& connection) const {
  const config::Listener& listener = context_.listener_of(connection);
  const std::string_view name = connection.connect_info->connect.user_name;
  if (listener.login != config::Login::password || name.empty()) {
    return nullptr;
  }
  if (const config::PasswordHash* const own = account(listener, name)) {
    return own;
  }
  if (!listener.accounts->empty()) {
    return &listener.accounts->begin()->second;
  }
  if (listener.has_dynamic_accounts() && context_.config.access.dynamic_security->any_hash() != nullptr) {
    return context_.config.access.dynamic_security->any_hash();
  }
  const std::optional<config::PasswordHash>& managed = context_.auth_snapshot->any_hash;
  return managed ? &*managed : nullptr;
}

// Mosquitto hashes the password as a C string, and some devices send the terminating NUL.
Bytes Authenticator::password_of(const Connection& connection) const {
  const Bytes sent = connection.connect_info->connect.password;
  return context_.config.dialect == config::Dialect::mosquitto ? Bytes(sent.begin(), std::ranges::find(sent, 0)) : sent;
}

std::expected<void, LoginRefusal> Authenticator::check_password(const Connection& connection) {
  const mqtt::Connect& connect = connection.connect_info->connect;
  const bool is_mosquitto = context_.config.dialect == config::Dialect::mosquitto;
  const auto refuse = [&](std::string_view why) {
    return std::unexpected(LoginRefusal{is_mosquitto ? Reason::not_authorized : Reason::bad_user_name_or_password,
                                        fmt::format("user {} {}", quote(connect.user_name), why)});
  };
  if (connect.user_name.empty()) {
    return std::unexpected(LoginRefusal{Reason::not_authorized, "it gave no user name"});
  }
  const LoginThrottle::Key key = lockout_key(connection);
  const config::PasswordHash* const hash = hash_to_try(connection);
  const bool has_verdict = hash != nullptr && has_result_for(*connection.connect_info, *hash);
  // A costly hash is still unchecked here only if the client was locked out a moment ago and another shard has since
  // lifted the lockout.
  if (context_.shared.login_throttle.is_locked(key, context_.now.run, context_.config.access) ||
      (hash != nullptr && !has_verdict && hash->cost() > rounds_in_turn_max)) {
    return refuse("is locked out at this address, after too many wrong passwords");
  }
  const Bytes password = password_of(connection);
  if (hash != nullptr &&
      (has_verdict ? connection.connect_info->verdict->matches : context_.crypto.password_matches(*hash, password)) &&
      key.is_account && !password.empty()) {
    context_.shared.login_throttle.note_success(key, context_.now.run);
    CredentialDigest& credentials = connection.connect_info->credentials;
    credentials.secret = hash_prefix_of(*hash);
    credentials.serial = credentials.serial != 0 ? credentials.serial : credentials.secret;
    return {};
  }
  context_.shared.login_throttle.note_failure(key, context_.now.run, context_.config.access);
  return refuse(key.is_account ? "gave a wrong password" : "has no account");
}

LoginThrottle::Key Authenticator::lockout_key(const Connection& connection) const {
  const Address& address = connection.remote.address;
  const std::string_view name = connection.connect_info->connect.user_name;
  // An IPv6 host can use any address in its /64, so the key has only that prefix.
  std::string key(to_text(Bytes(address.bytes).first(address.is_v4() ? 16 : 8)));
  return {context_.shared.hash(key.append(name)), account(context_.listener_of(connection), name) != nullptr};
}

const Violation* Authenticator::admit(Connection& connection) {
  const PendingConnect& connect_info = *connection.connect_info;
  connection.credentials = connect_info.credentials;
  auto known = basis_indices_.find(connect_info.login_basis.issuer);
  const bool is_new = known == basis_indices_.end();
  if (is_new && bases_.size() < bases_max) {
    known = basis_indices_.emplace(connect_info.login_basis.issuer, bases_.size()).first;
    bases_.push_back(connect_info.login_basis);
  }
  connection.credentials.login_basis = known != basis_indices_.end() ? known->second : std::uint16_t{bases_max};
  const Violation* const rejection =
      revalidate(connection, connect_info.principal.as(session_key::client_id_of(connect_info.session_key)));
  // The warning at start-up covers only the configured CAs, not the intermediates that clients send.
  if (rejection == nullptr && is_new &&
      lacks_crl(context_.setup->trust(connection.listener), connect_info.login_basis.chain)) {
    context_.warn([&] {
      return fmt::format(
          "{}: crl has no list from the issuer of its certificate; add that list, and its CA to client_ca",
          describe(connection));
    });
  }
  if (rejection == nullptr && connect_info.connect.will) {
    store_basis(connect_info.login_basis);
  }
  return rejection;
}

// Called before the will is stored, so that the journal has the basis first.
void Authenticator::store_basis(const LoginBasis& basis) {
  const auto& earlier = context_.auth_snapshot->stored_bases;
  if (basis.issuer != 0 && journal_.is_on() && !earlier.contains(basis.issuer) &&
      earlier.size() + stored_bases_.size() < bases_max && stored_bases_.insert(basis.issuer).second) {
    MetadataStore::store(journal_, MetadataStore::Section::lineage, fmt::format("{:x}", basis.issuer), basis.to_text());
  }
}

const LoginBasis* Authenticator::find_basis(Digest issuer) const {
  if (const auto known = basis_indices_.find(issuer); known != basis_indices_.end()) {
    return &bases_[known->second];
  }
  const auto stored = context_.auth_snapshot->stored_bases.find(issuer);
  return stored != context_.auth_snapshot->stored_bases.end() ? &stored->second : nullptr;
}

// A will stored by an older release has neither digest, so only its identity is checked.
bool Authenticator::forbids_will(const Actor& actor, Digest serial, Digest issuer) const {
  const config::Listener& listener = context_.config.listeners[actor.listener];
  if (listener.is_control || context_.is_bridge_listener(actor.listener)) {
    return false;
  }
  if (revalidate(actor) != nullptr || actor.has_certificate != (listener.login == config::Login::certificate)) {
    return true;
  }
  if (has_lost_key(actor.listener, serial)) {
    return true;
  }
  if (listener.login == config::Login::password) {
    const config::PasswordHash* const hash = account(listener, actor.identity);
    const bool has_same_hash =
        hash != nullptr && (issuer != 0 || serial == 0 || listener.psk_file.given() || serial == hash_prefix_of(*hash));
    if (actor.identity.empty() ? !listener.allow_anonymous : !has_same_hash) {
      return true;
    }
  }
  const LoginBasis* const basis = issuer != 0 ? find_basis(issuer) : nullptr;
  if (basis == nullptr) {
    return issuer != 0 && std::ranges::binary_search(context_.auth_snapshot->revoked_serials, serial);
  }
  return revalidate(actor.listener, serial, basis->chain) != nullptr ||
         (actor.has_certificate &&
          role_for(actor.listener, actor.identity, basis->role_in_certificate, basis->chain) != actor.role);
}

bool Authenticator::has_lost_key(ListenerIndex listener, Digest serial) const {
  return context_.config.listeners[listener].psk_file.given() &&
         !std::ranges::binary_search(context_.setup->trust(listener).pre_shared_keys, serial);
}

const Violation* Authenticator::revalidate(const Actor& actor) const {
  const config::Listener& listener = context_.config.listeners[actor.listener];
  if (const auto* const client = dynamic_client(context_.config.access, listener, actor.identity)) {
    if (client->is_disabled) {
      return &disabled;
    }
    if (listener.login == config::Login::password && !client->client_id.empty() &&
        client->client_id != actor.client_id) {
      return &other_client_id;
    }
  }
  if (std::ranges::binary_search(context_.auth_snapshot->revoked_identities, actor.identity, std::less<>{})) {
    return &identity_revoked;
  }
  const bool is_unlisted = context_.config.access.registry == config::RegistryMode::allowlist &&
                           actor.role == Role::device &&
                           !std::ranges::binary_search(context_.auth_snapshot->listed, actor.identity, std::less<>{});
  return is_unlisted ? &not_listed : nullptr;
}

const Violation* Authenticator::revalidate(const Connection& connection, const Actor& actor) const {
  const config::Listener& listener = context_.listener_of(connection);
  const CredentialDigest& credentials = connection.credentials;
  const ChainDigests* lineage =
      connection.connect_info != nullptr ? &connection.connect_info->login_basis.chain : nullptr;
  lineage = credentials.login_basis < bases_.size() ? &bases_[credentials.login_basis].chain : lineage;
  if (listener.is_control) {
    return nullptr;
  }
  if (!listener.allows(connection.remote.address)) {
    return &not_in_allow_from;
  }
  if (lineage == nullptr || !is_same_login(connection, actor, *lineage)) {
    return &login_changed;
  }
  if (const Violation* const rejection = revalidate(actor)) {
    return rejection;
  }
  if (has_lost_key(connection.listener, credentials.serial)) {
    return &key_removed;
  }
  const bool needs_trusted_issuer = listener.require_certificate || credentials.login == config::Login::jwt;
  return needs_trusted_issuer ? revalidate(connection.listener, credentials.serial, *lineage) : nullptr;
}

const Violation* Authenticator::revalidate(ListenerIndex listener, Digest serial, const ChainDigests& lineage) const {
  const Trust& trust = context_.setup->trust(listener);
  if (!std::ranges::binary_search(trust.anchors, lineage.anchor)) {
    return &not_trusted;
  }
  if (context_.config.dialect == config::Dialect::mosquitto && lacks_crl(trust, lineage)) {
    return &without_crl;
  }
  const AuthSnapshot& auth = *context_.auth_snapshot;
  const bool is_revoked =
      serial != 0 && (std::ranges::binary_search(auth.revoked_serials, serial) ||
                      lineage.is_on(trust.revoked, serial) || lineage.is_on(auth.revoked_certificates, serial));
  return is_revoked ? &revoked : nullptr;
}

Role Authenticator::role_for(ListenerIndex listener, std::string_view identity, Role in_certificate,
                             const ChainDigests& lineage) const {
  const bool is_from_own_ca =
      lineage.intermediates.empty() &&
      !std::ranges::binary_search(context_.setup->trust(listener).external_anchors, lineage.anchor);
  const config::Access& access = context_.config.access;
  return role_of(access, identity, counts_units(access, is_from_own_ca) ? in_certificate : Role::device);
}

Role Authenticator::grant_role(const Connection& connection) {
  const TlsPeer& certificate = connection.connect_info->certificate;
  const Role named = role_in(certificate);
  const Role role = role_for(connection.listener, certificate.identity, named, certificate.chain_digests);
  if (role == Role::device && named != Role::device &&
      context_.config.access.roles_from_certificates == config::RolesFrom::own_ca) {
    context_.warn([&] {
      return fmt::format(
          "{}: the unit {}{} is ignored, since no CA of ternmq-ctl or the builder issued the certificate; {}",
          describe(connection), config::role_unit_prefix, config::role_names[std::to_underlying(named)],
          context_.config.dialect == config::Dialect::ternmq
              ? config::advice_on_unit(named, certificate.identity)
              : "to give roles otherwise, move to TOML with ternmq-ctl config import");
    });
  }
  return role;
}

bool Authenticator::is_same_login(const Connection& connection, const Actor& actor, const ChainDigests& lineage) const {
  const config::Listener& listener = context_.listener_of(connection);
  const CredentialDigest& credentials = connection.credentials;
  if (credentials.login != listener.login) {
    return false;
  }
  switch (credentials.login) {
    case config::Login::certificate:
      return role_for(connection.listener, actor.identity, credentials.role_in_certificate, lineage) == actor.role;
    case config::Login::password: {
      const config::PasswordHash* const hash = account(listener, actor.identity);
      return actor.identity.empty() ? listener.allow_anonymous
                                    : hash != nullptr && hash_prefix_of(*hash) == credentials.secret;
    }
    case config::Login::anonymous:
    case config::Login::address:
      return given_identity(listener, connection.remote.address) == actor.identity;
    default:
      return true;
  }
}

RunTime Authenticator::ends_at(const Connection& connection) const {
  if (connection.credentials.end_s == UINT32_MAX) {
    return never;
  }
  return context_.now.run +
         (WallTime{std::chrono::seconds{connection.credentials.end_s}} - time_floor_.certificate_time());
}

bool Authenticator::is_operator(const Connection& connection) {
  const TlsPeer& certificate = connection.connect_info->certificate;
  const Role role = grant_role(connection);
  return (role == Role::operator_role || role == Role::management) &&
         !std::ranges::binary_search(context_.auth_snapshot->revoked_identities, certificate.identity) &&
         revalidate(connection.listener, digest_of_text(certificate.serial, context_.crypto),
                    certificate.chain_digests) == nullptr;
}

}  // namespace ternmq::broker
