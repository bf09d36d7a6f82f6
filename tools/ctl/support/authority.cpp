#include "ctl/support/authority.hpp"

#include <openssl/pem.h>

#include <stdexcept>

#include "base/address.hpp"
#include "base/bytes.hpp"

namespace ternmq::ctl {
namespace {

using tls::Owned;

Owned<EVP_PKEY> make_key(KeyType type) {
  if (type == KeyType::rsa) {
    return Owned<EVP_PKEY>(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{2048}));
  }
  return Owned<EVP_PKEY>(type == KeyType::ecdsa ? EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")
                                                : EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
}

void add_to_subject(X509* certificate, int part, std::string_view value) {
  require(X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), part, MBSTRING_UTF8, to_bytes(value).data(),
                                     static_cast<int>(value.size()), -1, 0) == 1);
}

// Built as ASN.1 objects and not from a config string, so that a host name cannot inject another name.
void add_hosts(X509* certificate, const std::vector<std::string>& hosts) {
  const Owned<GENERAL_NAMES> names(GENERAL_NAMES_new());
  for (const std::string& host : hosts) {
    GENERAL_NAME* const name =
        a2i_GENERAL_NAME(nullptr, nullptr, nullptr, parse_address(host) ? GEN_IPADD : GEN_DNS, host.c_str(), 0);
    require(name != nullptr && sk_GENERAL_NAME_push(names.get(), name) > 0);
  }
  require(X509_add1_ext_i2d(certificate, NID_subject_alt_name, names.get(), 0, X509V3_ADD_DEFAULT) == 1);
}

// The broker recognises our CAs by these extensions, the serial number and the subject: see tls/auth/own_authority.cpp.
void add_extensions(X509* certificate, X509* issuer, const Request& request) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const auto add = [&](int kind, const char* value) {
    const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, &context, kind, value));
    require(extension != nullptr && X509_add_ext(certificate, extension.get(), -1) == 1);
  };
  add(NID_subject_key_identifier, "hash");
  add(NID_authority_key_identifier, "keyid");
  if (request.purpose == Purpose::authority) {
    add(NID_basic_constraints, "critical,CA:TRUE");
    add(NID_key_usage, "critical,keyCertSign,cRLSign");
    return;
  }
  add(NID_basic_constraints, "critical,CA:FALSE");
  // Old devices may know only RSA key transport.
  add(NID_key_usage,
      request.key_type == KeyType::rsa ? "critical,digitalSignature,keyEncipherment" : "critical,digitalSignature");
  add(NID_ext_key_usage, request.purpose == Purpose::server ? "serverAuth" : "clientAuth");
  if (!request.hosts.empty()) {
    add_hosts(certificate, request.hosts);
  }
}

}  // namespace

void require(bool succeeded) {
  if (!succeeded) {
    throw std::runtime_error("OpenSSL failed: " + tls::take_error());
  }
}

std::string Credential::certificate_pem() const {
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  require(PEM_write_bio_X509(text.get(), certificate.get()) == 1);
  return tls::text_of(*text);
}

std::string private_key_pem(const EVP_PKEY& key) {
  const Owned<BIO> text(BIO_new(BIO_s_secmem()));
  require(PEM_write_bio_PrivateKey(text.get(), &key, nullptr, nullptr, 0, nullptr, nullptr) == 1);
  return tls::text_of(*text);
}

Credential issue(const Request& request, const Credential* issuer) {
  Credential made{Owned<X509>(X509_new()), make_key(request.key_type)};
  const Credential& signer = issuer != nullptr ? *issuer : made;
  X509* const certificate = made.certificate.get();
  const Owned<BIGNUM> serial(BN_new());
  require(certificate != nullptr && made.key != nullptr && serial != nullptr);
  require(X509_set_version(certificate, X509_VERSION_3) == 1 && X509_set_pubkey(certificate, made.key.get()) == 1);
  require(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
          BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr);
  // Valid from yesterday, for devices whose clocks are behind or in the wrong zone.
  require(X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(certificate), static_cast<int>(request.validity.count()), 0, nullptr) !=
              nullptr);
  if (request.role != config::Role::device) {
    add_to_subject(
        certificate, NID_organizationalUnitName,
        std::string(config::role_unit_prefix).append(config::role_names[static_cast<std::size_t>(request.role)]));
  }
  add_to_subject(certificate, NID_commonName, request.name);
  require(X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get())) == 1);
  add_extensions(certificate, signer.certificate.get(), request);
  sign(*certificate, *signer.key);
  return made;
}

void sign(X509& certificate, EVP_PKEY& key) {
  const bool hashes_itself = EVP_PKEY_is_a(&key, "ED25519") == 1;
  require(X509_sign(&certificate, &key, hashes_itself ? nullptr : EVP_sha256()) > 0);
}

}  // namespace ternmq::ctl
