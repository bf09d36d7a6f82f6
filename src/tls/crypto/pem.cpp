#include "tls/crypto/pem.hpp"

#include <fmt/core.h>
#include <openssl/pem.h>

#include "config/model/files.hpp"

namespace ternmq::tls {
namespace {

// Pasted PEM comes indented, or with any line ending.
Owned<BIO> open_tidied(std::string_view pem) {
  Owned<BIO> bio(BIO_new(BIO_s_secmem()));
  const config::File file{.content = std::string(pem)};
  for (const config::Line& line : config::lines_of(file)) {
    if (!line.text.empty()) {
      BIO_write(bio.get(), line.text.data(), static_cast<int>(line.text.size()));
      BIO_write(bio.get(), "\n", 1);
    }
  }
  BIO_set_mem_eof_return(bio.get(), 0);
  return bio;
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

template <typename Item>
std::expected<std::vector<Owned<Item>>, std::string> read_all(std::string_view pem, std::string_view kind,
                                                              Item* (*read_next)(BIO*, Item**, pem_password_cb*,
                                                                                 void*)) {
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

std::expected<std::vector<Owned<X509>>, std::string> read_certificates(std::string_view pem) {
  return read_all(pem, "certificate", PEM_read_bio_X509_AUX);
}

std::expected<std::vector<Owned<X509_CRL>>, std::string> read_revocation_lists(std::string_view pem) {
  return read_all(pem, "CRL", PEM_read_bio_X509_CRL);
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

std::expected<Owned<EVP_PKEY>, std::string> read_private_key(std::string_view pem) {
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
