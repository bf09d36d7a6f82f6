#include "tls/channel/contexts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "tls/auth/identity.hpp"
#include "tls/auth/own_authority.hpp"
#include "tls/auth/trust.hpp"
#include "tls/channel/ssl_channel.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::tls {
namespace {

using config::File;
using config::Listener;
using config::Report;

constexpr const char* record_layer_suites =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr long handshake_bytes_max = 64 * kib;
// About 40 bytes each. The limit on sessions applies too, since that is fitted to the machine's memory.
constexpr std::size_t verified_chains_max = 1'000'000;

void fail(Report& report, const File& file, std::string_view what, std::string fix) {
  report.error(file.named_at, fmt::format("{} {}", quote(file.path), what), std::move(fix));
}

// For a listener or a bridge.
void set_ciphers(SSL_CTX* context, const auto& owner, Report& report) {
  const std::string suites = owner.tls13_ciphers.empty() ? record_layer_suites : owner.tls13_ciphers;
  const auto is_ours = [](std::string_view suite) {
    return std::ranges::count(split(record_layer_suites, ':'), suite) != 0;
  };
  if (!std::ranges::all_of(split(suites, ':'), is_ours) || SSL_CTX_set_ciphersuites(context, suites.c_str()) != 1) {
    report.error(owner.source, fmt::format("the TLS 1.3 suites {} are not all supported", quote(suites)),
                 fmt::format("choose from {}", record_layer_suites));
  }
  if (!owner.tls12_ciphers.empty() &&
      SSL_CTX_set_cipher_list(context, (owner.tls12_ciphers + ":!eNULL:!aNULL").c_str()) != 1) {
    report.error(
        owner.source,
        fmt::format("the cipher list {} selects no cipher that encrypts and authenticates", quote(owner.tls12_ciphers)),
        "try it with openssl ciphers");
  }
}

void set_protocol(SSL_CTX* context, const Listener& listener, Report& report) {
  SSL_CTX_set_min_proto_version(context, listener.allow_tls12 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA |
                                   no_certificate_compression);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_max_cert_list(context, handshake_bytes_max);
  // Each ticket costs a good part of a handshake, and a client needs one.
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_timeout(context, std::chrono::seconds{ticket_lifetime}.count());
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  const Bytes name = to_bytes("ternmq");
  SSL_CTX_set_session_id_context(context, name.data(), static_cast<unsigned>(name.size()));
  set_ciphers(context, listener, report);
}

// An indirect CRL revokes other issuers' certificates, and a delta CRL only extends a complete one. Neither is
// supported, and accepting one would silently miss revocations.
bool is_complete_and_direct(const X509_CRL& list) {
  const std::unique_ptr<ISSUING_DIST_POINT, decltype(&ISSUING_DIST_POINT_free)> scope(
      static_cast<ISSUING_DIST_POINT*>(X509_CRL_get_ext_d2i(&list, NID_issuing_distribution_point, nullptr, nullptr)),
      ISSUING_DIST_POINT_free);
  return (scope == nullptr || scope->indirectCRL <= 0) && X509_CRL_get_ext_by_NID(&list, NID_delta_crl, -1) < 0;
}

// OpenSSL ends a chain only at a root, or at a certificate that is marked as trusted. Beside a root, an intermediate is
// not marked: it may be a public CA's that is only there to complete the server's chain.
void trust_intermediates(std::span<const Owned<X509>> authorities) {
  if (std::ranges::any_of(authorities, [](const Owned<X509>& it) { return X509_self_signed(it.get(), 0) == 1; })) {
    return;
  }
  for (const Owned<X509>& authority : authorities) {
    const auto issued_it = [&](const Owned<X509>& it) {
      return X509_check_issued(it.get(), authority.get()) == X509_V_OK;
    };
    if (X509_check_ca(authority.get()) != 0 && X509_trusted(authority.get()) == 0 &&
        std::ranges::none_of(authorities, issued_it)) {
      X509_add1_trust_object(authority.get(), OBJ_nid2obj(NID_anyExtendedKeyUsage));
    }
  }
}

// Fills one context from its files, and notes when they expire.
class Loader {
 public:
  Loader(SSL_CTX* context, std::string owner, std::vector<Expiry>& expiries, Report& report)
      : context_(context), owner_(std::move(owner)), expiries_(expiries), report_(report) {}

  // Empty after an error.
  std::vector<Owned<X509>> trust_authorities(const File& file) {
    auto authorities = read_certificates(file.content);
    if (!authorities) {
      fail(report_, file, authorities.error(), "name the CA's certificate in PEM; a capath needs openssl rehash");
      return {};
    }
    WallTime last_end = WallTime::min();  // The latest expiry, since a bundle may hold long-expired CAs.
    trust_intermediates(*authorities);
    for (const Owned<X509>& authority : *authorities) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context_), authority.get());
      last_end = std::max(last_end, end_of(*authority));
    }
    note_expiry("CA", last_end);
    if (std::ranges::none_of(*authorities, [](const Owned<X509>& it) {
          return X509_check_ca(it.get()) != 0 || X509_self_signed(it.get(), 0) == 1;
        })) {
      report_.warn(file.named_at, quote(file.path) + " holds no CA certificate",
                   "name the CA that issues the other side's certificates");
    }
    return std::move(*authorities);
  }

  void read_crl(const File& file, std::span<const Owned<X509>> authorities, Trust& trust) {
    const auto lists = read_revocation_lists(file.content);
    if (!lists) {
      fail(report_, file, lists.error(), "name a CRL in PEM or DER");
      return;
    }
    std::vector<Digest> signers;
    for (const Owned<X509_CRL>& list : *lists) {
      const auto signer = find_signer(*list, authorities);
      if (!signer) {
        fail(report_, file, signer.error(),
             "name the lists of the CAs that issue your clients' certificates; if this is an intermediate's, add that "
             "intermediate to the CA file");
        return;
      }
      if (!is_complete_and_direct(*list)) {
        fail(report_, file, "has a delta or indirect list from " + quote(subject_of(**signer)),
             "name each CA's own complete list");
        return;
      }
      add_revocations(*list, trust);
      signers.push_back(key_digest_of(**signer));
      if (const ASN1_TIME* const next = X509_CRL_get0_nextUpdate(list.get())) {
        note_expiry("CRL", time_of(*next));
      }
    }
    const auto lacks_list = [&](const Owned<X509>& it) { return std::ranges::count(signers, key_digest_of(*it)) == 0; };
    if (const auto first = std::ranges::find_if(authorities, lacks_list); first != authorities.end()) {
      report_.warn(file.named_at,
                   fmt::format("{} has no list from {} of the listener's CAs, such as {}", quote(file.path),
                               std::ranges::count_if(authorities, lacks_list), quote(subject_of(**first))),
                   "append each CA's list, even an empty one: nothing that it issued can be revoked without it");
    }
  }

  void use_certificate(const File& certificate, const File& key_file, bool is_servers) {
    const std::string_view whose = is_servers ? "server's" : "bridge's";
    const auto chain = read_certificates(certificate.content);
    const auto key = read_private_key(key_file.content);
    if (!chain) {
      fail(report_, certificate, chain.error(), fmt::format("name the {} certificate in PEM", whose));
    }
    if (!key) {
      fail(report_, key_file, key.error(),
           fmt::format("name the {} key; openssl pkey or openssl pkcs12 -noenc removes a passphrase", whose));
    }
    if (!chain || !key) {
      return;
    }
    X509* const leaf = chain->front().get();
    if (X509_check_private_key(leaf, key->get()) != 1) {
      fail(report_, key_file, fmt::format("is not the key of {}", quote(certificate.path)),
           fmt::format("name the matching key, and put the {} certificate first in its file", whose));
      return;
    }
    const auto add_to_chain = [&](const Owned<X509>& it) { return SSL_CTX_add1_chain_cert(context_, it.get()) == 1; };
    if (SSL_CTX_use_certificate(context_, leaf) != 1 || SSL_CTX_use_PrivateKey(context_, key->get()) != 1 ||
        !std::all_of(chain->begin() + 1, chain->end(), add_to_chain)) {
      fail(report_, certificate, "cannot be used: " + take_error(), "issue it again with a stronger key or digest");
      return;
    }
    if (chain->size() == 1) {
      // Complete the chain with intermediates from the CA file, once rather than in each handshake.
      SSL_CTX_build_cert_chain(context_, SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR | SSL_BUILD_CHAIN_FLAG_NO_ROOT);
    }
    if (is_servers && X509_check_purpose(leaf, X509_PURPOSE_SSL_SERVER, 0) != 1) {
      report_.warn(certificate.named_at, quote(certificate.path) + " is not meant for a server",
                   "issue one with ternmq-ctl cert server: clients will refuse this one");
    }
    if (X509_cmp_current_time(X509_get0_notAfter(leaf)) < 0) {
      report_.warn(certificate.named_at, fmt::format("{} has expired", quote(certificate.path)),
                   "issue a new certificate: the other side will refuse this one");
    }
    note_expiry("certificate", end_of(**std::ranges::min_element(*chain, {}, [](auto& it) { return end_of(*it); })));
  }

 private:
  static std::string subject_of(const X509& certificate) { return print_name(*X509_get_subject_name(&certificate)); }
  static WallTime end_of(const X509& certificate) { return time_of(*X509_get0_notAfter(&certificate)); }

  // Listeners that differ only in their address have the same name here, and share an entry.
  void note_expiry(std::string_view kind, WallTime at) {
    std::string what = fmt::format("the {} of {}", kind, owner_);
    if (const auto known = std::ranges::find(expiries_, what, &Expiry::what); known != expiries_.end()) {
      known->at = std::min(known->at, at);
    } else {
      expiries_.push_back({std::move(what), at});
    }
  }

  SSL_CTX* context_;
  std::string owner_;
  std::vector<Expiry>& expiries_;
  Report& report_;
};

Owned<SSL_CTX> new_context(OSSL_LIB_CTX* library, const SSL_METHOD* method, const config::Source& source,
                           Report& report) {
  Owned<SSL_CTX> context(SSL_CTX_new_ex(library, nullptr, method));
  if (context == nullptr) {
    report.error(source, "OpenSSL cannot start: " + take_error(), "check its configuration, openssl.cnf");
  }
  return context;
}

void fill(SSL_CTX* context, const Listener& listener, Trust& trust, std::vector<Expiry>& expiries, Report& report) {
  Loader loader(context, fmt::format("listener {}", listener.port), expiries, report);
  set_protocol(context, listener, report);
  std::vector<Owned<X509>> authorities;
  if (listener.client_ca.given()) {
    authorities = loader.trust_authorities(listener.client_ca);
  }
  for (const Owned<X509>& authority : authorities) {
    trust.anchors.push_back(key_digest_of(*authority));
    if (!is_own_authority(*authority)) {
      trust.external_anchors.push_back(trust.anchors.back());
    }
  }
  if (listener.crl.given() && listener.require_certificate && !authorities.empty()) {
    loader.read_crl(listener.crl, authorities, trust);
  }
  if (listener.psk_file.given()) {
    SslChannel::prepare_for_pre_shared_keys(*context);
    if (!listener.psk_hint.empty() && SSL_CTX_use_psk_identity_hint(context, listener.psk_hint.c_str()) != 1) {
      report.error(listener.source, "the psk_hint is too long", "write at most 256 bytes");
    }
  } else {
    loader.use_certificate(listener.certificate, listener.key, true);
  }
  if (listener.require_certificate) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  SslChannel::prepare(*context);
}

void fill(SSL_CTX* context, const config::Bridge& bridge, std::vector<Expiry>& expiries, Report& report) {
  Loader loader(context, "bridge " + bridge.name, expiries, report);
  SSL_CTX_set_min_proto_version(context, bridge.allow_tls12 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | no_certificate_compression);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (!bridge.tls12_ciphers.empty() || !bridge.tls13_ciphers.empty() || bridge.psk.given()) {
    set_ciphers(context, bridge, report);
  }
  if (!bridge.psk.given()) {
    loader.trust_authorities(bridge.ca);
  }
  if (bridge.certificate.given()) {
    loader.use_certificate(bridge.certificate, bridge.key, false);
  }
}

}  // namespace

Contexts::Contexts(const config::Config& config, Report& report, OSSL_LIB_CTX* library)
    : config_(config), verified_chains_(std::clamp<std::size_t>(config.limits.sessions_max, 1, verified_chains_max)) {
  for (const Listener& listener : config.listeners) {
    auto& [context, trust, token_keys, pre_shared_keys] = listeners_.emplace_back();
    pre_shared_keys = config::read_psk_file(listener.psk_file, report);
    for (const auto& [identity, key] : pre_shared_keys) {
      trust.pre_shared_keys.push_back(psk_digest_of(identity, key));
    }
    if (listener.transport == config::Transport::tls) {
      context = new_context(library, TLS_server_method(), listener.source, report);
    }
    if (context != nullptr) {
      fill(context.get(), listener, trust, expiries_, report);
    }
    if (listener.login == config::Login::jwt) {
      if (const auto loaded = token_keys.load(listener, trust); !loaded) {
        fail(report, listener.jwt_keys, loaded.error(), "name the issuer's public keys in PEM");
      }
    }
    std::ranges::sort(trust.pre_shared_keys);
    std::ranges::sort(trust.anchors);
    std::ranges::sort(trust.external_anchors);
    std::ranges::sort(trust.revoked);
    std::ranges::sort(trust.crl_issuers);
  }
  for (const config::Bridge& bridge : config.bridges) {
    const bool is_plain = bridge.transport == config::Transport::plain;
    if (bridges_.emplace_back(is_plain ? nullptr : new_context(nullptr, TLS_client_method(), bridge.source, report))) {
      fill(bridges_.back().get(), bridge, expiries_, report);
    }
  }
  if (const File& authorities = config.time.nts_ca; authorities.given()) {
    if (const auto read = read_certificates(authorities.content); !read) {
      fail(report, authorities, read.error(), "name the certificates of the time servers' authorities, in PEM");
    }
  }
  ERR_clear_error();
}

}  // namespace ternmq::tls
