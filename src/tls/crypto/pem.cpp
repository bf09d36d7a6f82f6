#include "tls/crypto/pem.hpp"

#include <fmt/core.h>
#include <openssl/pem.h>
#include <openssl/store.h>
#include <openssl/ui.h>

#include "config/model/files.hpp"

namespace ternmq::tls {
namespace {

// Pasted PEM comes indented, with any line ending, or joined to the next block without one.
Owned<BIO> open_tidied(std::string_view pem) {
  Owned<BIO> bio(BIO_new(BIO_s_secmem()));
  config::File file{.content = std::string(pem)};
  constexpr std::string_view joint = "----------BEGIN";
  for (std::size_t at = file.content.find(joint); at != std::string::npos; at = file.content.find(joint, at)) {
    file.content.insert(at + 5, 1, '\n');
  }
  for (const config::Line& line : config::lines_of(file)) {
    if (!line.text.empty()) {
      BIO_write(bio.get(), line.text.data(), static_cast<int>(line.text.size()));
      BIO_write(bio.get(), "\n", 1);
    }
  }
  BIO_set_mem_eof_return(bio.get(), 0);
  return bio;
}

// The keys, certificates and CRLs of a DER or PKCS #12 file, as PEM.
std::expected<std::string, std::string> pem_of_der(std::string_view der) {
  bool needs_passphrase = false;
  const auto note_request = [](char* /*buffer*/, int /*size*/, int /*writing*/, void* flag) {
    *static_cast<bool*>(flag) = true;
    return -1;
  };
  const std::unique_ptr<UI_METHOD, decltype(&UI_destroy_method)> asker(UI_UTIL_wrap_read_pem_callback(note_request, 0),
                                                                       UI_destroy_method);
  const Owned<BIO> in(BIO_new_mem_buf(der.data(), static_cast<int>(der.size())));
  const Owned<BIO> out(BIO_new(BIO_s_secmem()));
  const std::unique_ptr<OSSL_STORE_CTX, decltype(&OSSL_STORE_close)> store(
      OSSL_STORE_attach(in.get(), "file", nullptr, nullptr, asker.get(), &needs_passphrase, nullptr, nullptr, nullptr),
      OSSL_STORE_close);
  while (OSSL_STORE_INFO* const item = store != nullptr ? OSSL_STORE_load(store.get()) : nullptr) {
    if (const EVP_PKEY* const key = OSSL_STORE_INFO_get0_PKEY(item)) {
      PEM_write_bio_PrivateKey(out.get(), key, nullptr, nullptr, 0, nullptr, nullptr);
    } else if (const X509* const certificate = OSSL_STORE_INFO_get0_CERT(item)) {
      PEM_write_bio_X509(out.get(), certificate);
    } else if (const X509_CRL* const list = OSSL_STORE_INFO_get0_CRL(item)) {
      PEM_write_bio_X509_CRL(out.get(), list);
    }
    OSSL_STORE_INFO_free(item);
  }
  const std::string cause = take_error();
  if (BIO_ctrl_pending(out.get()) == 0) {
    return std::unexpected(needs_passphrase ? "is protected by a passphrase"
                                            : "cannot be read as DER or PKCS #12: " + cause);
  }
  return text_of(*out);
}

std::expected<std::string, std::string> as_pem(std::string_view content) {
  return config::is_der(content) ? pem_of_der(content) : std::string(content);
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

template <typename Item>
std::expected<std::vector<Owned<Item>>, std::string> read_all(std::string_view content, std::string_view kind,
                                                              Item* (*read_next)(BIO*, Item**, pem_password_cb*,
                                                                                 void*)) {
  const auto converted = as_pem(content);
  if (!converted) {
    return std::unexpected(converted.error());
  }
  const std::string& pem = *converted;
  const Owned<BIO> bio = open_tidied(pem);
  std::vector<Owned<Item>> items;
  ERR_clear_error();
  while (Item* const item = read_next(bio.get(), nullptr, no_passphrase, nullptr)) {
    items.emplace_back(item);
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string cause = take_error();
  if (!reached_end) {
    return std::unexpected(fmt::format("has a damaged {}: {}", kind, cause));
  }
  if (items.empty()) {
    return std::unexpected(pem.contains("PRIVATE KEY") ? fmt::format("holds a key, not a {}", kind)
                                                       : fmt::format("holds no PEM {}", kind));
  }
  return items;
}

}  // namespace

std::expected<std::vector<Owned<X509>>, std::string> read_certificates(std::string_view content) {
  return read_all(content, "certificate", PEM_read_bio_X509_AUX);
}

std::expected<std::vector<Owned<X509_CRL>>, std::string> read_revocation_lists(std::string_view content) {
  return read_all(content, "CRL", PEM_read_bio_X509_CRL);
}

// PEM_read_bio_PUBKEY cannot tell the end of the text from a damaged key.
std::expected<std::vector<Owned<EVP_PKEY>>, std::string> read_public_keys(std::string_view pem) {
  const auto encoded = read_all(pem, "public key", PEM_read_bio_X509_PUBKEY);
  if (!encoded) {
    return std::unexpected(encoded.error());
  }
  std::vector<Owned<EVP_PKEY>> keys;
  for (const Owned<X509_PUBKEY>& it : *encoded) {
    if (keys.emplace_back(X509_PUBKEY_get(it.get())) == nullptr) {
      return std::unexpected("has a damaged public key: " + take_error());
    }
  }
  return keys;
}

std::expected<Owned<EVP_PKEY>, std::string> read_private_key(std::string_view content) {
  const auto converted = as_pem(content);
  if (!converted) {
    return std::unexpected(converted.error());
  }
  const std::string& pem = *converted;
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(open_tidied(pem).get(), nullptr, no_passphrase, nullptr));
  ERR_clear_error();
  if (key != nullptr) {
    return key;
  }
  if (pem.contains("ENCRYPTED")) {
    return std::unexpected("holds a key with a passphrase");
  }
  return std::unexpected(pem.contains("PRIVATE KEY") ? "has a damaged key" : "holds no PEM private key");
}

std::expected<Owned<EVP_PKEY>, std::string> read_public_key(std::string_view pem) {
  if (pem.contains("PRIVATE KEY")) {
    return read_private_key(pem);
  }
  Owned<EVP_PKEY> key(PEM_read_bio_PUBKEY(open_tidied(pem).get(), nullptr, no_passphrase, nullptr));
  ERR_clear_error();
  if (key == nullptr) {
    return std::unexpected("holds no PEM public key");
  }
  return key;
}

}  // namespace ternmq::tls
