// Which CAs count as made by ternmq's tools.
#include "tls/auth/own_authority.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "support/certificates.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::test {
namespace {

// As the builder and ternmq-ctl of release 0.1.0 wrote them.
constexpr std::string_view released_authorities = R"(
-----BEGIN CERTIFICATE-----
MIIBiTCCAS+gAwIBAgIQQK1WwGdnG756JJ8jBXe/wTAKBggqhkjOPQQDAjAUMRIw
EAYDVQQDDAl0ZXJubXEgQ0EwHhcNMjcwMTAxMDgxODM4WhcNNDYxMjI4MDgxODM4
WjAUMRIwEAYDVQQDDAl0ZXJubXEgQ0EwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
AAR98l6cj6w4wXHgjNDCYIuogyNcDhlibctQ1O2LrRtURZPQeV26vQYhiEseUyDT
ZtQ/3A9MQT9wGBf7DoAR6WjEo2MwYTAdBgNVHQ4EFgQUsYRvFYlkiJWUp+nyZT+Z
MwZ9tc8wHwYDVR0jBBgwFoAUsYRvFYlkiJWUp+nyZT+ZMwZ9tc8wDwYDVR0TAQH/
BAUwAwEB/zAOBgNVHQ8BAf8EBAMCAQYwCgYIKoZIzj0EAwIDSAAwRQIgXvooeEWF
tdcBvva2M1JD+plgE0NtgF+ma3Cgh3Saw/gCIQDHyKI2KTGCPKBQqxhjIM+YzlFV
Jw6eUGVStzzqOFg3mA==
-----END CERTIFICATE-----
-----BEGIN CERTIFICATE-----
MIIBejCCASGgAwIBAgIQVEaDVwO3m1FR7lQmVI4zpDAKBggqhkjOPQQDAjAYMRYw
FAYDVQQDDA1Nw7xsbGVyIGVjZHNhMB4XDTI3MDEwMTA4MDY1OFoXDTQ2MTIyODA4
MDY1OFowGDEWMBQGA1UEAwwNTcO8bGxlciBlY2RzYTBZMBMGByqGSM49AgEGCCqG
SM49AwEHA0IABEezBlCxrtkyAS6kVuuTBmGscdkyIXTW6uAMAH0NA4BgPXPGMZL3
Yb2/Z7YW4T+mvEPiz86JSs6ZnFcZyDvvee2jTTBLMB0GA1UdDgQWBBTjZ9V2OmuZ
LaAaomjJi2r6MLTQkTAJBgNVHSMEAjAAMA8GA1UdEwEB/wQFMAMBAf8wDgYDVR0P
AQH/BAQDAgEGMAoGCCqGSM49BAMCA0cAMEQCIGKL3lU50e13DkeAPTy46HHxIRFT
IBeBUFOBeZT5TD8MAiBqpFndY5bd6Edpp4VizoaaJOFh0cmNaag0aB3TVVV6pQ==
-----END CERTIFICATE-----
)";

TEST(OwnAuthority, ReleasedAndNewOnesCount) {
  const auto released = tls::read_certificates(released_authorities);
  ASSERT_EQ(released->size(), 2);
  for (const auto& authority : *released) {
    EXPECT_TRUE(tls::is_own_authority(*authority));
  }
  for (const ctl::KeyType type : {ctl::KeyType::ecdsa, ctl::KeyType::ed25519, ctl::KeyType::rsa}) {
    const auto made = ctl::issue({.purpose = ctl::Purpose::authority, .name = "any name", .key_type = type}, nullptr);
    EXPECT_TRUE(tls::is_own_authority(*tls::read_certificates(made.certificate_pem())->front()));
  }
}

TEST(OwnAuthority, AnyOtherFormDoesNot) {
  const auto counts = [](const ctl::Credential* issuer, const std::function<void(X509*)>& change) {
    const auto made = ctl::issue({.purpose = ctl::Purpose::authority, .name = "test CA"}, issuer);
    change(made.certificate.get());
    ctl::sign(*made.certificate, issuer != nullptr ? *issuer->key : *made.key);
    return tls::is_own_authority(*tls::read_certificates(made.certificate_pem())->front());
  };
  EXPECT_TRUE(counts(nullptr, [](X509*) {}));
  EXPECT_FALSE(counts(&test_authority(), [](X509*) {})) << "an intermediate with its issuer's name";
  EXPECT_FALSE(counts(nullptr, [](X509* it) { ASN1_INTEGER_set(X509_get_serialNumber(it), 1); }));
  EXPECT_FALSE(counts(nullptr, [](X509* it) { X509_EXTENSION_free(X509_delete_ext(it, 1)); }));
  EXPECT_FALSE(counts(nullptr, [](X509* it) { X509_EXTENSION_set_critical(X509_get_ext(it, 3), 0); }));
  EXPECT_FALSE(counts(nullptr, [](X509* it) {
    X509_NAME_add_entry_by_NID(X509_get_subject_name(it), NID_organizationName, MBSTRING_UTF8, to_bytes("x").data(), 1,
                               -1, 0);
    X509_set_issuer_name(it, X509_get_subject_name(it));
  }));
  EXPECT_FALSE(tls::is_own_authority(*client_certificate("ternmq CA").certificate));
}

}  // namespace
}  // namespace ternmq::test
