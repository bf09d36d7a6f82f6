#include "config/mosquitto/mosquitto_listener.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/mosquitto/acl_file.hpp"
#include "config/validate/password_file.hpp"
#include "config/validate/strict_rules.hpp"

namespace ternmq::config {
namespace {

// Mosquitto would serve such a listener in plain text, or refuse all its clients.
void check_tls(const MosquittoListener& draft, Report& report) {
  const Listener& listener = draft.listener;
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(listener.source, fmt::format("the listener on {} {}", place_of(listener), what), std::move(fix));
  };
  if (!listener.psk_hint.empty()) {
    if (!listener.psk_file.given()) {
      fail("has a psk_hint but no psk_file", "add psk_file, with one IDENTITY:HEX to a line");
    } else if (listener.certificate.given() || listener.require_certificate) {
      fail("has both pre-shared keys and certificates", "give each of the two a listener of its own");
    }
  } else if (!listener.certificate.given() || !listener.key.given()) {
    fail(fmt::format("has TLS settings but no {}", listener.certificate.given() ? "keyfile" : "certfile"),
         "give it both certfile and keyfile, after its listener line, or remove its TLS settings");
  } else if (listener.require_certificate && !listener.client_ca.given()) {
    fail("requires certificates but has no cafile or capath",
         "add cafile, with the CA that issues the clients' certificates");
  } else if (draft.tls_is_login() && !listener.require_certificate) {
    fail("takes user names from certificates, but does not require one", "add require_certificate true");
  }
}

Login login_of(const MosquittoListener& draft) {
  const Listener& listener = draft.listener;
  if (draft.tls_is_login()) {
    return listener.psk_file.given() ? Login::psk : Login::certificate;
  }
  const bool has_accounts = listener.accounts != nullptr || listener.has_dynamic_accounts();
  return !has_accounts && listener.allow_anonymous ? Login::claimed : Login::password;
}

// It has no logins. Where Mosquitto would ask for one or apply rules, it serves no figures.
Listener as_http(Listener listener) {
  listener.hides_metrics = !listener.allow_anonymous || listener.policy != nullptr || listener.dynamic_security;
  listener.login = Login::anonymous;
  listener.dynamic_security = false;
  listener.password_file = {};
  listener.accounts = nullptr;
  listener.policy = nullptr;
  return listener;
}

}  // namespace

void ListenerCompleter::complete_tls(MosquittoListener& draft, const MosquittoSecurity& security) {
  Listener& listener = draft.listener;
  if (!listener.psk_hint.empty()) {
    listener.psk_file = security.psk_file;
    load_named(files_, listener.psk_file, report_);
  }
  add_authorities(files_, draft.ca_file, draft.ca_path, listener.client_ca, report_);
  bool wants_tls =
      listener.require_certificate || draft.tls_is_login() || listener.client_ca.given() || !listener.psk_hint.empty();
  for (File* const file : {&listener.certificate, &listener.key, &listener.crl}) {
    load_named(files_, *file, report_, true);
    wants_tls |= file->given();
  }
  listener.transport = wants_tls ? Transport::tls : Transport::plain;
  if (wants_tls) {
    check_tls(draft, report_);
  } else if (draft.names_tls_version || !listener.tls12_ciphers.empty() || !listener.tls13_ciphers.empty()) {
    report_.warn(listener.source,
                 fmt::format("{} is not encrypted, so its tls_version and ciphers have no effect", place_of(listener)),
                 "add certfile and keyfile, or remove them");
    listener.tls12_ciphers = listener.tls13_ciphers = "";
  }
  if (listener.crl.given() && !listener.require_certificate) {
    report_.warn(listener.crl.named_at, "crlfile has no effect, since no client is asked for a certificate",
                 "add require_certificate true, or remove it");
    listener.crl = {};
  }
}

// Mosquitto asks the global plugins and files first, and then the listener's. A password or ACL file always decides, so
// nothing after it counts. Dynamic security passes on what it does not know.
File ListenerCompleter::choose_files(MosquittoListener& draft) {
  using enum MosquittoPlugin::Kind;
  Listener& listener = draft.listener;
  File acl;
  const auto offer = [&](File& chosen, const File& file) {
    if (!chosen.given()) {
      chosen = file;
    } else if (file.given() && file.path != chosen.path) {
      report_.warn(file.named_at,
                   fmt::format("{} is not used on {}, since {} comes first", quote(file.path), place_of(listener),
                               quote(chosen.path)),
                   "keep one for each listener");
    }
  };
  for (const MosquittoSecurity* const security : {&global_, &std::as_const(draft.security)}) {
    for (const MosquittoPlugin* const plugin : security->plugins) {
      if (plugin->kind == password_file || plugin->kind == acl_file) {
        offer(plugin->kind == acl_file ? acl : listener.password_file, plugin->file());
      } else if (plugin->kind == dynamic_security && !std::exchange(listener.dynamic_security, true)) {
        listener.ignores_dynamic_accounts = listener.password_file.given();
        listener.ignores_dynamic_rules = acl.given();
      }
    }
    offer(listener.password_file, security->password_file);
    offer(acl, security->acl_file);
  }
  return acl;
}

void ListenerCompleter::read_files(Listener& listener, File acl_file) {
  if (listener.password_file.given()) {
    auto& [file, accounts] = accounts_[listener.password_file.path];
    if (accounts == nullptr) {
      file = listener.password_file;
      load_named(files_, file, report_);
      accounts = std::make_shared<Accounts>(read_password_file(file, Dialect::mosquitto, report_));
    }
    listener.password_file = file;
    listener.accounts = accounts;
  }
  if (acl_file.given()) {
    std::shared_ptr<const Policy>& policy = policies_[acl_file.path];
    if (policy == nullptr) {
      load_named(files_, acl_file, report_);
      policy = std::make_shared<Policy>(read_acl_file(acl_file, report_));
    }
    listener.policy = policy;
  }
}

Listener ListenerCompleter::complete(MosquittoListener draft) {
  const MosquittoSecurity& security = is_per_listener_ ? draft.security : global_;
  Listener& listener = draft.listener;
  complete_tls(draft, security);
  if (!listener.origins.empty() && listener.protocol != Protocol::websocket) {
    report_.warn(listener.source, fmt::format("websockets_origin has no effect on {}", place_of(listener)),
                 "add protocol websockets, or move it below the listener that has that");
    listener.origins.clear();
  }

  listener.allow_anonymous = draft.own_allow_anonymous.value_or(security.allow_anonymous.value_or(false));
  const File acl_file = choose_files(draft);
  read_files(listener, acl_file);
  if (listener.protocol == Protocol::http) {
    return as_http(std::move(listener));
  }
  listener.allow_empty_client_id = security.allow_empty_client_id;
  listener.assigned_id_prefix = draft.own_id_prefix.value_or(security.assigned_id_prefix);
  listener.login = login_of(draft);
  listener.identity_from =
      draft.uses_subject && !draft.uses_common_name ? IdentityFrom::subject : IdentityFrom::common_name;

  if (listener.login == Login::password && listener.accounts == nullptr) {
    listener.accounts = std::make_shared<Accounts>();
    if (!listener.has_dynamic_accounts()) {
      report_.warn(listener.source, fmt::format("nobody can log in on {}", place_of(listener)),
                   "add password_file, use_identity_as_username true, or allow_anonymous true");
    }
  }
  if (listener.login == Login::claimed && listener.policy != nullptr && !listener.policy->by_identity.empty()) {
    report_.warn(acl_file.named_at,
                 fmt::format("the ACL has user blocks, but on {} any client may claim any name", place_of(listener)),
                 "add password_file, or use_identity_as_username true");
  }
  return std::move(listener);
}

}  // namespace ternmq::config
