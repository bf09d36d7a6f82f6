#include "loadgen/issuer.hpp"

#include <fmt/core.h>
#include <openssl/pem.h>

#include <stdexcept>

#include "tls/crypto/minimal_libctx.hpp"

namespace ternmq::load {
namespace {

using ctl::require;
using tls::Owned;

ctl::Credential read_authority(const std::string& ca_file, const std::string& ca_key_file) {
  const auto no_passphrase = [](char* /*out*/, int /*size*/, int /*is_writing*/, void* /*context*/) { return -1; };
  const Owned<BIO> key_text(BIO_new_file(ca_key_file.c_str(), "r"));
  Owned<EVP_PKEY> key(key_text != nullptr ? PEM_read_bio_PrivateKey(key_text.get(), nullptr, no_passphrase, nullptr)
                                          : nullptr);
  if (key == nullptr) {
    throw std::runtime_error(fmt::format("cannot read a PEM key without a passphrase from \"{}\"", ca_key_file));
  }
  const Owned<BIO> text(BIO_new_file(ca_file.c_str(), "r"));
  while (Owned<X509> certificate{PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)}) {
    if (X509_check_private_key(certificate.get(), key.get()) == 1) {
      ERR_clear_error();
      return {std::move(certificate), std::move(key)};
    }
  }
  throw std::runtime_error(fmt::format(R"(the key "{}" belongs to no certificate in "{}")", ca_key_file, ca_file));
}

void set_name(X509* certificate, const std::string& name) {
  X509_NAME* const subject = X509_get_subject_name(certificate);
  X509_NAME_ENTRY_free(X509_NAME_delete_entry(subject, X509_NAME_get_index_by_NID(subject, NID_commonName, -1)));
  require(X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_UTF8, to_bytes(name).data(),
                                     static_cast<int>(name.size()), -1, 0) == 1);
}

void set_key(X509* certificate, EVP_PKEY* key) {
  unsigned char* point = nullptr;
  const auto size = static_cast<int>(EVP_PKEY_get1_encoded_public_key(key, &point));
  require(size > 0 && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate), OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
                                             V_ASN1_OBJECT, OBJ_nid2obj(NID_X9_62_prime256v1), point, size) == 1);
}

// Copies through DER, because the template still caches its first public key in decoded form.
Owned<X509> copy_of(const X509* certificate) {
  unsigned char* der = nullptr;
  const int size = i2d_X509(certificate, &der);
  X509* copy = X509_new_ex(tls::minimal_libctx(), nullptr);
  const unsigned char* cursor = der;
  d2i_X509(&copy, &cursor, size);
  OPENSSL_free(der);
  require(copy != nullptr);
  return Owned<X509>(copy);
}

}  // namespace

Issuer::Issuer(const std::string& ca_file, const std::string& ca_key_file, config::Role role)
    : authority_(read_authority(ca_file, ca_key_file)),
      template_(ctl::issue({.name = "load", .role = role, .validity = std::chrono::days{1}}, &authority_).certificate),
      key_maker_(EVP_PKEY_CTX_new_from_name(tls::minimal_libctx(), "EC", nullptr)) {
  require(key_maker_ != nullptr && EVP_PKEY_keygen_init(key_maker_.get()) == 1 &&
          EVP_PKEY_CTX_set_group_name(key_maker_.get(), "P-256") == 1);
}

ctl::Credential Issuer::issue(const std::string& name) {
  EVP_PKEY* made = nullptr;
  require(EVP_PKEY_generate(key_maker_.get(), &made) == 1);
  Owned<EVP_PKEY> key(made);
  set_key(template_.get(), made);
  set_name(template_.get(), name);
  const Owned<BIGNUM> serial(BN_new());
  require(serial != nullptr && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
          BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(template_.get())) != nullptr);
  ctl::sign(*template_, *authority_.key);
  return {copy_of(template_.get()), std::move(key)};
}

}  // namespace ternmq::load
