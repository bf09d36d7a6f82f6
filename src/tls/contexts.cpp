#include "tls/contexts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/assert.hpp"
#include "base/text.hpp"
#include "tls/pem.hpp"
#include "tls/ssl_channel.hpp"

namespace ternmq::tls {
namespace {

using config::File;
using config::Listener;
using config::Report;

constexpr const char* record_layer_suites =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr long handshake_bytes_max = 64 * kib;

void fail(Report& report, const File& file, std::string_view what, std::string fix) {
  report.error(file.named_at, fmt::format("{} {}", quote(file.path), what), std::move(fix));
}

void set_protocol(SSL_CTX* context, const Listener& listener, Report& report) {
  SSL_CTX_set_min_proto_version(context, listener.allow_tls12 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_max_cert_list(context, handshake_bytes_max);
  // Each ticket costs a good part of a handshake, and a client needs one.
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  const Bytes name = to_bytes("ternmq");
  SSL_CTX_set_session_id_context(context, name.data(), static_cast<unsigned>(name.size()));

  const std::string suites = listener.tls13_ciphers.empty() ? record_layer_suites : listener.tls13_ciphers;
  const auto is_ours = [](std::string_view suite) {
    return std::ranges::count(split(record_layer_suites, ':'), suite) != 0;
  };
  if (!std::ranges::all_of(split(suites, ':'), is_ours) || SSL_CTX_set_ciphersuites(context, suites.c_str()) != 1) {
    report.error(listener.source, fmt::format("the TLS 1.3 suites {} are not all supported", quote(suites)),
                 fmt::format("choose from {}", record_layer_suites));
  }
  if (!listener.tls12_ciphers.empty() &&
      SSL_CTX_set_cipher_list(context, (listener.tls12_ciphers + ":!eNULL:!aNULL").c_str()) != 1) {
    report.error(listener.source,
                 fmt::format("the cipher list {} selects no cipher that encrypts and authenticates",
                             quote(listener.tls12_ciphers)),
                 "try it with openssl ciphers");
  }
}

void trust_authorities(SSL_CTX* context, const File& file, Report& report) {
  const auto authorities = read_certificates(file.content);
  if (!authorities) {
    fail(report, file, authorities.error(), "name the CA's certificate in PEM; a capath needs openssl rehash");
    return;
  }
  for (const Owned<X509>& authority : *authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  }
  if (std::ranges::none_of(*authorities, [](const Owned<X509>& it) {
        return X509_check_ca(it.get()) != 0 || X509_self_signed(it.get(), 0) == 1;
      })) {
    report.warn(file.named_at, quote(file.path) + " holds no CA certificate",
                "name the CA that issues the clients' certificates");
  }
}

void use_certificate(SSL_CTX* context, const Listener& listener, Report& report) {
  const auto chain = read_certificates(listener.certificate.content);
  const auto key = read_private_key(listener.key.content);
  if (!chain) {
    fail(report, listener.certificate, chain.error(), "name the server's certificate in PEM");
  }
  if (!key) {
    fail(report, listener.key, key.error(), "name the server's key in PEM; openssl pkey removes a passphrase");
  }
  if (!chain || !key) {
    return;
  }
  X509* const leaf = chain->front().get();
  if (X509_check_private_key(leaf, key->get()) != 1) {
    fail(report, listener.key, fmt::format("is not the key of {}", quote(listener.certificate.path)),
         "name the matching key, and put the server's certificate first in its file");
    return;
  }
  const auto add_to_chain = [&](const Owned<X509>& it) { return SSL_CTX_add1_chain_cert(context, it.get()) == 1; };
  if (SSL_CTX_use_certificate(context, leaf) != 1 || SSL_CTX_use_PrivateKey(context, key->get()) != 1 ||
      !std::all_of(chain->begin() + 1, chain->end(), add_to_chain)) {
    fail(report, listener.certificate, "cannot be used: " + take_error(),
         "issue it again with a stronger key or digest");
    return;
  }
  if (chain->size() == 1) {  // Intermediates among the authorities complete the chain, once and not per handshake.
    SSL_CTX_build_cert_chain(context, SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR | SSL_BUILD_CHAIN_FLAG_NO_ROOT);
  }
  if (X509_check_purpose(leaf, X509_PURPOSE_SSL_SERVER, 0) != 1) {
    report.warn(listener.certificate.named_at, quote(listener.certificate.path) + " is not meant for a server",
                "issue one with ternmq-ctl cert server: clients will refuse this one");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(leaf)) < 0) {
    report.warn(listener.certificate.named_at, fmt::format("{} has expired", quote(listener.certificate.path)),
                "issue a new certificate: clients will refuse this one");
  }
}

Owned<SSL_CTX> make_context(const Listener& listener, Report& report, OSSL_LIB_CTX* library) {
  Owned<SSL_CTX> context(SSL_CTX_new_ex(library, nullptr, TLS_server_method()));
  if (context == nullptr) {
    report.error(listener.source, "OpenSSL cannot start: " + take_error(), "check its configuration, openssl.cnf");
    return nullptr;
  }
  set_protocol(context.get(), listener, report);
  if (listener.client_ca.given()) {
    trust_authorities(context.get(), listener.client_ca, report);
  }
  use_certificate(context.get(), listener, report);
  if (listener.require_certificate) {
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  SslChannel::prepare(*context);
  ERR_clear_error();
  return context;
}

}  // namespace

Contexts::Contexts(const config::Config& config, Report& report, OSSL_LIB_CTX* library)
    : config_(config), bio_method_(SslChannel::make_bio_method()) {
  TERNMQ_ASSERT(bio_method_ != nullptr);
  for (const Listener& listener : config.listeners) {
    contexts_.push_back(listener.transport == config::Transport::tls ? make_context(listener, report, library)
                                                                     : nullptr);
  }
}

}  // namespace ternmq::tls
