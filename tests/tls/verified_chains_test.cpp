// A chain that was verified before is spared its signature checks, and nothing else.
#include <gtest/gtest.h>

#include "tls/rig.hpp"

namespace ternmq::test {
namespace {

using namespace std::chrono_literals;

class KnownChains : public testing::Test {
 protected:
  static std::string verdict(Rig& rig, const ctl::Credential& client, X509* intermediate = nullptr) {
    const Rig::Outcome outcome = rig.connect([&](SSL* ssl) {
      SSL_use_certificate(ssl, client.certificate.get());
      SSL_use_PrivateKey(ssl, client.key.get());
      if (intermediate != nullptr) {
        SSL_add1_chain_cert(ssl, intermediate);
      }
    });
    return outcome.failure + outcome.peer.identity;
  }

  Rig rig{tls::minimal_libctx()};
  ctl::Credential device = client_certificate("device");
};

TEST_F(KnownChains, EachIsVerifiedOnce) {
  const ctl::Credential other = client_certificate("other");
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(verdict(rig, device), "device");
    EXPECT_EQ(verdict(rig, other), "other");
  }
  EXPECT_EQ(rig.verified_chains(), 2);
}

TEST_F(KnownChains, TheDatesOfEveryCertificateStillCount) {
  const ctl::Credential plant = ctl::issue(
      {.purpose = ctl::Purpose::authority, .name = "plant", .validity = std::chrono::days{1}}, &test_authority());
  const ctl::Credential client = ctl::issue({.name = "meter"}, &plant);
  ASSERT_EQ(verdict(rig, client, plant.certificate.get()), "meter");
  EXPECT_TRUE(verdict(rig, client).contains("lacks an intermediate"));
  rig.now += 25h;
  EXPECT_TRUE(verdict(rig, client, plant.certificate.get()).contains("has expired"));
  rig.now -= std::chrono::days{30};
  EXPECT_TRUE(verdict(rig, client, plant.certificate.get()).contains("is not valid yet"));
}

TEST_F(KnownChains, AnotherSignatureOnTheSameContentIsRefusedEveryTime) {
  ASSERT_EQ(verdict(rig, device), "device");
  ASSERT_GT(X509_sign(device.certificate.get(), device.key.get(), nullptr), 0);
  EXPECT_TRUE(verdict(rig, device).contains("signature failure"));
  EXPECT_TRUE(verdict(rig, device).contains("signature failure"));
}

TEST_F(KnownChains, TheClientMustStillHaveTheKey) {
  ASSERT_EQ(verdict(rig, device), "device");
  // libssl's client compares only the public halves, so the thief's key gets the device's.
  ctl::Credential thief = client_certificate("thief");
  thief.certificate.reset(X509_dup(device.certificate.get()));
  const Bytes point = {ASN1_STRING_get0_data(X509_get0_pubkey_bitstr(device.certificate.get())), 65};
  ASSERT_EQ(EVP_PKEY_set1_encoded_public_key(thief.key.get(), point.data(), point.size()), 1);
  EXPECT_TRUE(verdict(rig, thief).contains("bad signature"));
  EXPECT_EQ(rig.verified_chains(), 1);
}

TEST_F(KnownChains, AFullTableKeepsSomeAndAdmitsAll) {
  Rig small(tls::minimal_libctx(), [](config::Config& config) { config.limits.sessions_max = 2; });
  const std::array fleet{client_certificate("a"), client_certificate("a"), client_certificate("a")};
  for (int round = 0; round < 4; ++round) {
    for (const ctl::Credential& client : fleet) {
      EXPECT_EQ(verdict(small, client), "a");
      EXPECT_EQ(verdict(small, client), "a");
    }
  }
  EXPECT_GT(small.verified_chains(), 3);
  EXPECT_LE(small.verified_chains(), 12);
}

TEST_F(KnownChains, TheTableGrowsOnlyWithTheNumberOfConnections) {
  const std::array fleet{client_certificate("a"), client_certificate("a"), client_certificate("a")};
  const auto checks_in_two_rounds = [&](std::size_t connections) {
    Rig sized(tls::minimal_libctx(), [](config::Config& config) { config.limits.sessions_max = 64; });
    sized.note_connections(connections);
    for (std::size_t at = 0; at < 2 * fleet.size(); ++at) {
      EXPECT_EQ(verdict(sized, fleet[at % fleet.size()]), "a");
    }
    return sized.verified_chains();
  };
  EXPECT_GT(checks_in_two_rounds(1), fleet.size());
  EXPECT_EQ(checks_in_two_rounds(2), fleet.size());
}

}  // namespace
}  // namespace ternmq::test
