// The lean library context must admit and refuse exactly the clients that OpenSSL's default one does.
#include <gtest/gtest.h>
#include <openssl/core_names.h>

#include "tls/rig.hpp"

namespace ternmq::test {
namespace {

using tls::Owned;

Owned<EVP_PKEY> ec_key(const char* curve, const char* parameter = nullptr, const char* value = nullptr) {
  Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", curve));
  ctl::require(key != nullptr &&
               (parameter == nullptr || EVP_PKEY_set_utf8_string_param(key.get(), parameter, value) == 1));
  return key;
}

Owned<EVP_PKEY> key_of_type(const char* type) {
  EVP_PKEY_CTX* const context = EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr);
  EVP_PKEY* key = nullptr;
  ctl::require(EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_generate(context, &key) == 1);
  EVP_PKEY_CTX_free(context);
  return Owned<EVP_PKEY>(key);
}

void sign(X509& certificate, const ctl::Credential& issuer, const EVP_MD* digest = nullptr) {
  ctl::require(X509_sign(&certificate, issuer.key.get(), digest) > 0);
}

ctl::Credential with_key(Owned<EVP_PKEY> key, ctl::Purpose purpose = ctl::Purpose::client) {
  ctl::Credential made = ctl::issue({.purpose = purpose, .name = "device"}, &test_authority());
  made.key = std::move(key);
  ctl::require(X509_set_pubkey(made.certificate.get(), made.key.get()) == 1);
  sign(*made.certificate, test_authority());
  return made;
}

std::string der_of(const X509& certificate) {
  std::string der(i2d_X509(&certificate, nullptr), '\0');
  auto* end = reinterpret_cast<std::uint8_t*>(der.data());
  i2d_X509(&certificate, &end);
  return der;
}

// All that libcrypto knows of the key in a SubjectPublicKeyInfo.
std::string decoded(const std::string& der, OSSL_LIB_CTX* library) {
  const std::uint8_t* start = to_bytes(der).data();
  X509_PUBKEY* info = X509_PUBKEY_new_ex(library, nullptr);
  EVP_PKEY* const key = d2i_X509_PUBKEY(&info, &start, std::ssize(der)) != nullptr ? X509_PUBKEY_get0(info) : nullptr;
  OSSL_PARAM* parameters = nullptr;
  std::string text = "no key";
  if (key != nullptr && EVP_PKEY_todata(key, EVP_PKEY_PUBLIC_KEY, &parameters) == 1) {
    text = EVP_PKEY_get0_type_name(key);
    for (const OSSL_PARAM* it = parameters; it->key != nullptr; ++it) {
      text.append(it->key).append(static_cast<const char*>(it->data), it->data_size);
    }
  }
  OSSL_PARAM_free(parameters);
  X509_PUBKEY_free(info);
  ERR_clear_error();
  return text;
}

class Certificates : public testing::TestWithParam<int> {
 protected:
  // Returns what both make of the client: its identity, or why it is refused.
  std::string verdict(const ctl::Credential& client, const std::function<void(SSL*)>& more = {}) {
    const auto prepare = [&](SSL* ssl) {
      SSL_set_max_proto_version(ssl, GetParam());
      SSL_set1_groups_list(ssl, "X25519:P-256:P-384:P-521");
      ctl::require(SSL_use_certificate(ssl, client.certificate.get()) == 1 &&
                   SSL_use_PrivateKey(ssl, client.key.get()) == 1);
      if (more) {
        more(ssl);
      }
    };
    const Rig::Outcome expected = stock.connect(prepare);
    const Rig::Outcome outcome = lean.connect(prepare);
    EXPECT_EQ(outcome.failure, expected.failure);
    EXPECT_EQ(outcome.peer.identity, expected.peer.identity);
    EXPECT_EQ(outcome.peer.suite, expected.peer.suite);
    return outcome.failure + outcome.peer.identity;
  }

  void expect_refusal(const ctl::Credential& client, std::string_view cause,
                      const std::function<void(SSL*)>& more = {}) {
    const std::string text = verdict(client, more);
    EXPECT_TRUE(text != "device" && text.contains(cause)) << text;
  }

  Rig stock{nullptr};
  Rig lean{tls::minimal_libctx()};
};

INSTANTIATE_TEST_SUITE_P(Versions, Certificates, testing::Values(TLS1_3_VERSION, TLS1_2_VERSION));

TEST_P(Certificates, EachKindOfKeyIsAdmitted) {
  for (const char* curve : {"P-256", "P-384", "P-521"}) {
    EXPECT_EQ(verdict(with_key(ec_key(curve))), "device") << curve;
  }
  for (const char* type : {"RSA", "RSA-PSS", "ED25519"}) {
    EXPECT_EQ(verdict(with_key(key_of_type(type))), "device") << type;
  }
}

// Whether these pass depends on OpenSSL's version and configuration.
TEST_P(Certificates, RareKeysFareTheSame) {
  verdict(with_key(key_of_type("ED448")));
  verdict(with_key(ec_key("secp256k1")));
  verdict(with_key(ec_key("brainpoolP256r1")));
  verdict(with_key(ec_key("P-256", OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "compressed")));
  verdict(with_key(ec_key("P-256", OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "hybrid")));
}

TEST_P(Certificates, AnIntermediateOfEachKindCompletesAChain) {
  for (const char* type : {"EC", "RSA", "ED25519", "ED448", "SM2"}) {
    const ctl::Credential intermediate =
        with_key(type == std::string_view("EC") ? ec_key("P-256") : key_of_type(type), ctl::Purpose::authority);
    const ctl::Credential client = client_certificate("leaf");
    X509_set_issuer_name(client.certificate.get(), X509_get_subject_name(intermediate.certificate.get()));
    X509_EXTENSION_free(X509_delete_ext(
        client.certificate.get(), X509_get_ext_by_NID(client.certificate.get(), NID_authority_key_identifier, -1)));
    sign(*client.certificate, intermediate);
    EXPECT_EQ(verdict(client, [&](SSL* ssl) { SSL_add1_chain_cert(ssl, intermediate.certificate.get()); }), "leaf")
        << type;
    expect_refusal(client, "lacks an intermediate");
  }
}

TEST_P(Certificates, WeakKeysAndExplicitCurvesAreRefused) {
  expect_refusal(with_key(Owned<EVP_PKEY>(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{768}))), "too weak");
  expect_refusal(with_key(ec_key("P-256", OSSL_PKEY_PARAM_EC_ENCODING, "explicit")), "explicit");
  const ctl::Credential client = client_certificate("device");
  sign(*client.certificate, test_authority(), EVP_sha1());
  expect_refusal(client, "too weak");
}

TEST_P(Certificates, WrongSignaturesPurposesAndTimesAreRefused) {
  const ctl::Credential client = client_certificate("device");
  sign(*client.certificate, client);
  expect_refusal(client, "signature failure");
  X509_gmtime_adj(X509_getm_notAfter(client.certificate.get()), -60);
  sign(*client.certificate, test_authority());
  expect_refusal(client, "has expired");
  expect_refusal(with_key(ec_key("P-256"), ctl::Purpose::server), "is not meant for clients");
}

// libssl's client checks its key against the certificate, so the certificate changes once it has.
TEST_P(Certificates, APointOffTheCurveOrOfAnotherKeyIsRefused) {
  for (const bool is_on_curve : {false, true}) {
    const ctl::Credential client = client_certificate("device");
    const ctl::Credential other = client_certificate("other");
    auto* const point =
        const_cast<std::uint8_t*>(ASN1_STRING_get0_data(X509_get0_pubkey_bitstr(client.certificate.get())));
    std::memcpy(point, ASN1_STRING_get0_data(X509_get0_pubkey_bitstr(other.certificate.get())), is_on_curve ? 65 : 33);
    sign(*client.certificate, test_authority());
    expect_refusal(client, is_on_curve ? "bad signature" : "");
  }
}

TEST(KeyDecoding, EveryFlippedBitGivesTheSameKeyOrNone) {
  const std::string certificate = der_of(*client_certificate("device").certificate);
  const std::string info = certificate.substr(certificate.find("\x30\x59\x30\x13"), 91);
  ASSERT_NE(decoded(info, nullptr), "no key");
  EXPECT_EQ(decoded(info, tls::minimal_libctx()), decoded(info, nullptr));
  for (std::size_t bit = 0; bit < 8 * info.size(); ++bit) {
    std::string altered = info;
    altered[bit / 8] = static_cast<char>(altered[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(decoded(altered, tls::minimal_libctx()), decoded(altered, nullptr)) << bit;
  }
  for (const char fill : {'\0', '\xff'}) {  // No point, and coordinates past the field's prime.
    EXPECT_EQ(decoded(info.substr(0, 27) + std::string(64, fill), tls::minimal_libctx()), "no key");
  }
}

}  // namespace
}  // namespace ternmq::test
