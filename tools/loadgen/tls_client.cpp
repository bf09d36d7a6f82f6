#include "loadgen/tls_client.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "base/address.hpp"
#include "tls/crypto/minimal_libctx.hpp"

namespace ternmq::load {

using ctl::require;

TlsContext::TlsContext(const Target& target)
    : target_(target),
      context_(SSL_CTX_new_ex(tls::minimal_libctx(), nullptr, TLS_client_method())),
      method_(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffers")) {
  SSL_CTX* const context = context_.get();
  require(context != nullptr && method_ != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1);
  BIO_meth_set_read(method_.get(), TlsClient::read_records);
  BIO_meth_set_write(method_.get(), TlsClient::write_records);
  BIO_meth_set_ctrl(method_.get(), [](BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1L : 0L;
  });
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);

  const auto check = [](bool succeeded, std::string_view what, const std::string& name) {
    if (!succeeded) {
      throw std::runtime_error(fmt::format("cannot use the {} \"{}\": {}", what, name, tls::take_error()));
    }
  };
  check(SSL_CTX_load_verify_file(context, target.ca_file.c_str()) == 1, "CA file", target.ca_file);
  check(SSL_CTX_set1_groups_list(context, target.group.c_str()) == 1, "group", target.group);
  check(SSL_CTX_set_ciphersuites(context, target.cipher.c_str()) == 1, "cipher", target.cipher);
  if (!target.certificate_file.empty()) {
    check(SSL_CTX_use_certificate_chain_file(context, target.certificate_file.c_str()) == 1, "certificate",
          target.certificate_file);
    check(SSL_CTX_use_PrivateKey_file(context, target.key_file.c_str(), SSL_FILETYPE_PEM) == 1, "key", target.key_file);
  }
  if (!target.ca_key_file.empty()) {
    issuer_.emplace(target.ca_file, target.ca_key_file,
                    target.issues_services ? config::Role::service : config::Role::device);
  }
}

const ctl::Credential& TlsContext::credential_for(const std::string& name) {
  if (target_.certificates == 0) {
    issued_.clear();
  }
  if (issued_.empty() || issued_.size() < target_.certificates) {
    return issued_.emplace_back(issuer_->issue(name));
  }
  return issued_[connections_++ % issued_.size()];
}

TlsClient::TlsClient(TlsContext& context, const std::string& name, SSL_SESSION* ticket, Buffer& wire)
    : wire_(wire), ssl_(SSL_new(context.context_.get())) {
  SSL* const ssl = ssl_.get();
  BIO* const bio = BIO_new(context.method_.get());
  require(ssl != nullptr && bio != nullptr);
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  const std::string& host = context.target_.host;
  require(SSL_set1_host(ssl, host.c_str()) == 1 &&
          (parse_address(host) || SSL_set_tlsext_host_name(ssl, host.c_str()) == 1));
  // Issue a certificate even with a ticket, since the broker may refuse to resume.
  if (context.issuer_) {
    const ctl::Credential& own = context.credential_for(name);
    require(SSL_use_cert_and_key(ssl, own.certificate.get(), own.key.get(), nullptr, 1) == 1);
  }
  require(SSL_set_session(ssl, ticket) == 1);
  if (SSL_get_error(ssl, SSL_connect(ssl)) != SSL_ERROR_WANT_READ) {
    fail();
  }
}

// libssl would otherwise mark the session as not resumable.
TlsClient::~TlsClient() { SSL_set_shutdown(ssl_.get(), SSL_SENT_SHUTDOWN); }

bool TlsClient::open(Bytes records, Buffer& plaintext) {
  constexpr int record_bytes_max = 16 * kib;
  unread_ = records;
  while (!unread_.empty()) {
    const int size = SSL_read(ssl_.get(), plaintext.extend(record_bytes_max), record_bytes_max);
    plaintext.drop_back(static_cast<std::size_t>(record_bytes_max - std::max(size, 0)));
    const int error = SSL_get_error(ssl_.get(), size);
    if (error == SSL_ERROR_ZERO_RETURN) {
      return false;
    }
    if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ) {
      fail();
    }
  }
  return true;
}

void TlsClient::seal(Bytes plaintext) {
  if (std::size_t size = 0; SSL_write_ex(ssl_.get(), plaintext.data(), plaintext.size(), &size) != 1) {
    fail();
  }
}

std::string TlsClient::negotiated() const {
  SSL* const ssl = ssl_.get();
  const char* const group = SSL_group_to_name(ssl, static_cast<int>(SSL_get_negotiated_group(ssl)));
  return fmt::format("{} {} {}", SSL_get_version(ssl), SSL_get_cipher_name(ssl), group != nullptr ? group : "?");
}

int TlsClient::read_records(BIO* bio, char* out, int size) {
  Bytes& unread = static_cast<TlsClient*>(BIO_get_data(bio))->unread_;
  BIO_clear_retry_flags(bio);
  if (unread.empty()) {
    BIO_set_retry_read(bio);
    return -1;
  }
  const std::size_t count = std::min(unread.size(), static_cast<std::size_t>(size));
  std::memcpy(out, unread.data(), count);
  unread = unread.subspan(count);
  return static_cast<int>(count);
}

int TlsClient::write_records(BIO* bio, const char* records, int size) {
  static_cast<TlsClient*>(BIO_get_data(bio))->wire_.append(to_bytes({records, static_cast<std::size_t>(size)}));
  return size;
}

void TlsClient::fail() const {
  const std::string reason = tls::take_error();
  const long verdict = SSL_get_verify_result(ssl_.get());
  throw std::runtime_error(verdict == X509_V_OK ? fmt::format("TLS failed: {}", reason)
                                                : fmt::format("the broker's certificate is not trusted: {}",
                                                              X509_verify_cert_error_string(verdict)));
}

}  // namespace ternmq::load
