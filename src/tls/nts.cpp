#include "tls/nts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/address.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::tls {
namespace {

constexpr std::string_view nts_protocols = "\x07ntske/1";
constexpr std::size_t nts_response_bytes_max = 64 * kib;

// RFC 5297, 2.3.
SivTag doubled(SivTag block) {
  const unsigned reduction = 0x87U & -(block[0] >> 7U);
  for (std::size_t i = 0; i < block.size(); ++i) {
    block[i] = static_cast<std::uint8_t>(block[i] << 1 ^ (i + 1 < block.size() ? block[i + 1] >> 7U : reduction));
  }
  return block;
}

int ignore_not_yet_valid(int passed, X509_STORE_CTX* store) {
  if (passed == 0 && X509_STORE_CTX_get_error(store) == X509_V_ERR_CERT_NOT_YET_VALID) {
    X509_STORE_CTX_set_error(store, X509_V_OK);
    return 1;
  }
  return passed;
}

}  // namespace

// libcrypto 3.0's SIV refuses an empty plaintext, and some servers take no other. For that one, SIV is this chain of
// CMACs and no more: RFC 5297, 2.4.
std::optional<SivTag> siv_authenticate(const NtsKey& key, Bytes header, Bytes nonce) {
  bool has_failed = false;
  const auto cmac = [&](Bytes message) {
    SivTag tag{};
    has_failed |= EVP_Q_mac(nullptr, "CMAC", nullptr, "AES-128-CBC", nullptr, key.bytes.data(), key.bytes.size() / 2,
                            message.data(), message.size(), tag.data(), tag.size(), nullptr) == nullptr;
    return tag;
  };
  SivTag chain = cmac(SivTag{});
  for (const SivTag& next : {cmac(header), cmac(nonce), SivTag{0x80}}) {
    std::ranges::transform(doubled(chain), next, chain.begin(), std::bit_xor<std::uint8_t>{});
  }
  const SivTag tag = cmac(chain);
  return has_failed ? std::nullopt : std::optional(tag);
}

std::optional<std::string> siv_open(const NtsKey& key, Bytes header, Bytes nonce, Bytes sealed) {
  constexpr std::size_t siv_bytes = sizeof(SivTag);
  if (sealed.size() <= siv_bytes || nonce.empty()) {  // A reply always encrypts a cookie.
    return std::nullopt;
  }
  const Owned<EVP_CIPHER> cipher(EVP_CIPHER_fetch(nullptr, "AES-128-SIV", nullptr));
  const Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
  std::string plaintext(sealed.size() - siv_bytes, '\0');
  auto* const out = reinterpret_cast<std::uint8_t*>(plaintext.data());
  int size = 0;
  const auto update = [&](std::uint8_t* to, Bytes from) {
    return EVP_DecryptUpdate(context.get(), to, &size, from.data(), static_cast<int>(from.size())) == 1;
  };
  const bool is_authentic = cipher != nullptr && context != nullptr &&
                            EVP_DecryptInit_ex2(context.get(), cipher.get(), key.bytes.data(), nullptr, nullptr) == 1 &&
                            EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_AEAD_SET_TAG, siv_bytes,
                                                const_cast<std::uint8_t*>(sealed.data())) == 1 &&
                            update(nullptr, header) && update(nullptr, nonce) &&
                            update(out, sealed.subspan(siv_bytes)) &&
                            EVP_DecryptFinal_ex(context.get(), out, &size) == 1;
  ERR_clear_error();
  return is_authentic ? std::optional(plaintext) : std::nullopt;
}

std::expected<Owned<SSL_CTX>, std::string> make_nts_context(std::string_view authorities_pem) {
  const auto authorities = read_certificates(authorities_pem);
  Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  if (!authorities || context == nullptr) {
    return std::unexpected(authorities ? "cannot be used: " + take_error() : authorities.error());
  }
  for (const Owned<X509>& authority : *authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  }
  SSL_CTX_set_options(context.get(), no_certificate_compression);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION);
  SSL_CTX_set_alpn_protos(context.get(), to_bytes(nts_protocols).data(), nts_protocols.size());
  return context;
}

NtsExchange::NtsExchange(SSL_CTX& context, const std::string& host, WallTime time, bool is_time_known,
                         std::string request)
    : ssl_(SSL_new(&context)), request_(std::move(request)) {
  Owned<BIO> in(BIO_new(BIO_s_mem()));
  Owned<BIO> out(BIO_new(BIO_s_mem()));
  SSL* const ssl = ssl_.get();
  if (ssl == nullptr || in == nullptr || out == nullptr || SSL_set1_host(ssl, host.c_str()) != 1 ||
      (!parse_address(host) && SSL_set_tlsext_host_name(ssl, host.c_str()) != 1)) {
    ssl_.reset();
    return;
  }
  SSL_set_bio(ssl, in.release(), out.release());
  SSL_set_connect_state(ssl);
  SSL_set_verify(ssl, SSL_VERIFY_PEER, is_time_known ? nullptr : ignore_not_yet_valid);
  X509_VERIFY_PARAM_set_time(SSL_get0_param(ssl), time.time_since_epoch().count());
}

std::expected<void, std::string> NtsExchange::advance(Bytes wire) {
  SSL* const ssl = ssl_.get();
  ERR_clear_error();
  std::size_t size = 0;
  if (ssl == nullptr || (!wire.empty() && BIO_write_ex(SSL_get_rbio(ssl), wire.data(), wire.size(), &size) != 1)) {
    return std::unexpected("there is no memory for TLS");
  }
  int result = SSL_do_handshake(ssl);
  if (result == 1 && !request_.empty()) {
    const unsigned char* chosen = nullptr;
    unsigned chosen_size = 0;
    SSL_get0_alpn_selected(ssl, &chosen, &chosen_size);
    if (chosen_size == 0) {  // libssl has checked that it is the one that was offered.
      return std::unexpected("it speaks TLS, but not NTS");
    }
    result = SSL_write_ex(ssl, request_.data(), request_.size(), &size);
    request_.clear();
  }
  for (std::array<char, 2 * kib> piece{}; result == 1;) {
    result = SSL_read_ex(ssl, piece.data(), piece.size(), &size);
    response_.append(piece.data(), result == 1 ? size : 0);
    if (response_.size() > nts_response_bytes_max) {
      return std::unexpected("its answer is too long");
    }
  }
  if (const long verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
    return std::unexpected(fmt::format("its certificate is refused: {}", X509_verify_cert_error_string(verdict)));
  }
  const int error = SSL_get_error(ssl, result);
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN ? std::expected<void, std::string>{}
                                                                        : std::unexpected(take_error());
}

std::string NtsExchange::take_output() {
  BIO* const out = ssl_ != nullptr ? SSL_get_wbio(ssl_.get()) : nullptr;
  if (out == nullptr || BIO_ctrl_pending(out) == 0) {
    return {};
  }
  std::string bytes = text_of(*out);
  BIO_ctrl(out, BIO_CTRL_RESET, 0, nullptr);
  return bytes;
}

// RFC 8915, 5.1: the context is NTPv4, AES-SIV-CMAC-256, and the direction.
bool NtsExchange::export_keys(NtsKey& to_server, NtsKey& to_client) const {
  const auto export_key = [&](NtsKey& key, std::uint8_t direction) {
    constexpr std::string_view label = "EXPORTER-network-time-security";
    const std::array<std::uint8_t, 5> context{0, 0, 0, 15, direction};
    return SSL_export_keying_material(ssl_.get(), key.bytes.data(), key.bytes.size(), label.data(), label.size(),
                                      context.data(), context.size(), 1) == 1;
  };
  return export_key(to_server, 0) && export_key(to_client, 1);
}

}  // namespace ternmq::tls
