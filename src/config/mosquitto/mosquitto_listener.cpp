#include "config/mosquitto/mosquitto_listener.hpp"

#include <fmt/core.h>

#include "config/validate/strict_rules.hpp"

namespace ternmq::config {
namespace {

// Mosquitto would serve such a listener in plain text, or refuse all its clients.
void check_tls(const MosquittoListener& draft, Report& report) {
  const Listener& listener = draft.listener;
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(listener.source, fmt::format("the listener on {} {}", place_of(listener), what), std::move(fix));
  };
  if (!listener.certificate.given() || !listener.key.given()) {
    fail(fmt::format("has TLS settings but no {}", listener.certificate.given() ? "keyfile" : "certfile"),
         "give it both certfile and keyfile, after its listener line, or remove its TLS settings");
  } else if (listener.require_certificate && !listener.client_ca.given()) {
    fail("requires certificates but has no cafile or capath",
         "add cafile, with the CA that issues the clients' certificates");
  } else if (draft.certificate_is_login() && !listener.require_certificate) {
    fail("takes user names from certificates, but does not require one", "add require_certificate true");
  }
}

Login login_of(const MosquittoListener& draft, const Listener& listener) {
  if (draft.certificate_is_login()) {
    return Login::certificate;
  }
  return listener.accounts == nullptr && listener.allow_anonymous ? Login::claimed : Login::password;
}

}  // namespace

Listener complete_listener(MosquittoListener draft, const MosquittoSecurity& security, Report& report) {
  Listener& listener = draft.listener;
  const bool wants_tls = draft.names_tls_setting || listener.require_certificate || draft.certificate_is_login() ||
                         !listener.tls12_ciphers.empty() || !listener.tls13_ciphers.empty();
  listener.transport = wants_tls ? Transport::tls : Transport::plain;
  if (wants_tls) {
    check_tls(draft, report);
  }
  if (listener.crl.given() && !listener.require_certificate) {
    report.warn(listener.crl.named_at, "crlfile has no effect, since no client is asked for a certificate",
                "add require_certificate true, or remove it");
    listener.crl = {};
  }

  if (!listener.origins.empty() && listener.protocol != Protocol::websocket) {
    report.warn(listener.source, fmt::format("websockets_origin has no effect on {}", place_of(listener)),
                "add protocol websockets, or move it below the listener that has that");
    listener.origins.clear();
  }

  listener.allow_anonymous = draft.own_allow_anonymous.value_or(security.allow_anonymous.value_or(false));
  listener.allow_empty_client_id = security.allow_empty_client_id;
  listener.assigned_id_prefix = draft.own_id_prefix.value_or(security.assigned_id_prefix);
  listener.password_file = security.password_file;
  listener.accounts = security.accounts;
  listener.policy = security.policy;
  listener.login = login_of(draft, listener);
  listener.identity_from =
      draft.uses_subject && !draft.uses_common_name ? IdentityFrom::subject : IdentityFrom::common_name;

  if (listener.login == Login::password && listener.accounts == nullptr) {
    listener.accounts = std::make_shared<Accounts>();
    report.warn(listener.source, fmt::format("nobody can log in on {}", place_of(listener)),
                "add password_file, use_identity_as_username true, or allow_anonymous true");
  }
  if (listener.login == Login::claimed && listener.policy != nullptr && !listener.policy->by_identity.empty()) {
    report.warn(security.acl_named_at,
                fmt::format("the ACL has user blocks, but on {} any client may claim any name", place_of(listener)),
                "add password_file, or use_identity_as_username true");
  }
  return std::move(listener);
}

}  // namespace ternmq::config
