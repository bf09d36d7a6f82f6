#include "support/tls_wire.hpp"

#include "support/certificates.hpp"

namespace ternmq::test {
namespace {

void observe(int writing, int /*version*/, int type, const void* data, std::size_t /*size*/, SSL* /*ssl*/,
             void* context) {
  auto& wire = *static_cast<TlsWire*>(context);
  const auto* const bytes = static_cast<const std::uint8_t*>(data);
  if (writing == 0 && type == SSL3_RT_HANDSHAKE && bytes[0] == SSL3_MT_KEY_UPDATE) {
    ++wire.key_updates_received;
  } else if (writing == 0 && type == SSL3_RT_HEADER) {
    wire.longest_record_received = std::max<std::size_t>(wire.longest_record_received, bytes[3] * 256U + bytes[4]);
  }
}

}  // namespace

TlsWire::TlsWire(std::unique_ptr<Wire> inner, const ctl::Credential* credential,
                 const std::function<void(SSL*)>& prepare)
    : inner_(std::move(inner)) {
  const tls::Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), test_authority().certificate.get());
  ssl_.reset(SSL_new(context.get()));
  SSL_set_verify(ssl(), SSL_VERIFY_PEER, nullptr);
  SSL_set1_groups_list(ssl(), "X25519:P-256");
  SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_msg_callback(ssl(), observe);
  SSL_set_msg_callback_arg(ssl(), this);
  if (credential != nullptr) {
    SSL_use_certificate(ssl(), credential->certificate.get());
    SSL_use_PrivateKey(ssl(), credential->key.get());
  }
  if (prepare) {
    prepare(ssl());
  }
  ERR_clear_error();
  while (SSL_get_error(ssl(), SSL_connect(ssl())) == SSL_ERROR_WANT_READ && fetch()) {
  }
}

void TlsWire::flush() {
  std::string records = tls::text_of(*SSL_get_wbio(ssl()));
  BIO_reset(SSL_get_wbio(ssl()));
  if (tamper && !records.empty()) {
    tamper(records);
  }
  inner_->write(records);
}

bool TlsWire::fetch() {
  flush();
  const std::optional<std::string> records = inner_->read();
  has_ended_ = !records;
  ERR_clear_error();
  return records && !records->empty() &&
         BIO_write(SSL_get_rbio(ssl()), records->data(), static_cast<int>(records->size())) > 0;
}

void TlsWire::write(const std::string& bytes) {
  SSL_write(ssl(), bytes.data(), static_cast<int>(bytes.size()));
  flush();
}

void TlsWire::finish_writing() {
  SSL_shutdown(ssl());
  flush();
}

std::optional<std::string> TlsWire::read() {
  std::string bytes(std::size_t{1} << 14, '\0');
  for (;;) {
    ERR_clear_error();
    const int size = SSL_read(ssl(), bytes.data(), static_cast<int>(bytes.size()));
    if (size > 0) {
      return bytes.substr(0, static_cast<std::size_t>(size));
    }
    if (SSL_get_error(ssl(), size) != SSL_ERROR_WANT_READ) {
      return std::nullopt;
    }
    if (!fetch()) {
      return has_ended_ ? std::nullopt : std::optional<std::string>("");
    }
  }
}

}  // namespace ternmq::test
