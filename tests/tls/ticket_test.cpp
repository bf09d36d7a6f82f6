// Tickets, which carry what the certificate said and not the certificate.
#include <gtest/gtest.h>

#include <thread>

#include "tls/rig.hpp"

namespace ternmq::test {
namespace {

using namespace std::chrono_literals;

class Tickets : public testing::TestWithParam<int> {
 protected:
  static std::function<void(SSL*)> showing(const ctl::Credential& client, X509* intermediate = nullptr) {
    return [&client, intermediate, version = GetParam()](SSL* ssl) {
      SSL_set_max_proto_version(ssl, version);
      SSL_use_certificate(ssl, client.certificate.get());
      SSL_use_PrivateKey(ssl, client.key.get());
      if (intermediate != nullptr) {
        SSL_add1_chain_cert(ssl, intermediate);
      }
    };
  }

  static std::function<void(SSL*)> resuming(const Rig::Outcome& earlier) {
    return [&earlier, version = GetParam()](SSL* ssl) {
      SSL_set_max_proto_version(ssl, version);
      SSL_set_session(ssl, earlier.ticket.get());
    };
  }

  static Bytes ticket_of(const Rig::Outcome& outcome) {
    const std::uint8_t* ticket = nullptr;
    std::size_t size = 0;
    SSL_SESSION_get0_ticket(outcome.ticket.get(), &ticket, &size);
    return {ticket, size};
  }

  Rig rig{tls::minimal_libctx()};
  std::string no_certificate = "the client sent no certificate";
};

INSTANTIATE_TEST_SUITE_P(Versions, Tickets, testing::Values(TLS1_3_VERSION, TLS1_2_VERSION));

TEST_P(Tickets, HandDownIdentityAndUnitsUntilTheIntermediateExpires) {
  const ctl::Credential intermediate = ctl::issue(
      {.purpose = ctl::Purpose::authority, .name = "plant", .validity = std::chrono::days{1}}, &test_authority());
  const ctl::Credential client = ctl::issue({.name = "billing", .role = config::Role::service}, &intermediate);
  Rig::Outcome last = rig.connect(showing(client, intermediate.certificate.get()));
  const std::vector<std::string> units = last.peer.units;
  ASSERT_EQ(units.size(), 1);
  for (int round = 0; round < 3; ++round) {
    EXPECT_LT(ticket_of(last).size(), i2d_X509(client.certificate.get(), nullptr));
    rig.now += 7h;
    last = rig.connect(resuming(last));
    EXPECT_TRUE(last.peer.resumed);
    EXPECT_EQ(last.peer.identity, "billing");
    EXPECT_EQ(last.peer.units, units);
  }
  rig.now += 7h;
  EXPECT_EQ(rig.connect(resuming(last)).failure, no_certificate);
}

TEST_P(Tickets, AnAlteredOrForeignOneProvesNothing) {
  const Rig::Outcome first = rig.connect(showing(client_certificate("device")));
  Rig other(tls::minimal_libctx());
  other.use_ticket_secrets({{{8}, {9}}});
  const Rig::Outcome foreign = other.connect(showing(client_certificate("device")));
  EXPECT_EQ(rig.connect(resuming(foreign)).failure, no_certificate);
  const_cast<std::uint8_t&>(ticket_of(first)[60]) ^= 1;
  EXPECT_EQ(rig.connect(resuming(first)).failure, no_certificate);
}

TEST_P(Tickets, AnExpiredOneLendsNothingToTheCertificateThatFollowsIt) {
  const Rig::Outcome old = rig.connect(showing(client_certificate("old", config::Role::service)));
  rig.now += 25h;
  const ctl::Credential client = ctl::issue({.name = "new"}, &test_authority());
  const Rig::Outcome fresh = rig.connect([&](SSL* ssl) {
    showing(client)(ssl);
    resuming(old)(ssl);
  });
  EXPECT_FALSE(fresh.peer.resumed);
  EXPECT_EQ(fresh.peer.identity, "new");
  EXPECT_TRUE(fresh.peer.units.empty());
}

TEST_P(Tickets, OneOutlastsOneNewSecretButNotTwo) {
  const Rig::Outcome first = rig.connect(showing(client_certificate("device")));
  const Rig::Outcome second = rig.connect(showing(client_certificate("device")));
  rig.use_ticket_secrets({{{3}, Rig::first_secrets[0]}});
  const Rig::Outcome renewed = rig.connect(resuming(first));
  EXPECT_TRUE(renewed.peer.resumed);
  rig.use_ticket_secrets({{{4}, {3}}});
  EXPECT_EQ(rig.connect(resuming(second)).failure, no_certificate);
  EXPECT_EQ(rig.connect(resuming(renewed)).peer.identity, "device");
}

TEST_P(Tickets, OneOutlastsAReloadUnlessThatChangesWhatItProves) {
  const ctl::Credential client = client_certificate("device");
  const ctl::Credential authority = ctl::issue({.purpose = ctl::Purpose::authority, .name = "new"}, nullptr);
  const ctl::Credential server = ctl::issue({.purpose = ctl::Purpose::server, .name = "localhost"}, &test_authority());
  const auto resumes_after = [&](const std::function<void(config::Listener&)>& change) {
    Rig reloaded(tls::minimal_libctx(), [&](config::Config& config) { change(config.listeners[0]); });
    return reloaded.connect(resuming(rig.connect(showing(client)))).peer.resumed;
  };
  EXPECT_TRUE(resumes_after([&](config::Listener& it) { it.client_ca.content += authority.certificate_pem(); }));
  EXPECT_FALSE(resumes_after([&](config::Listener& it) { it.client_ca.content = authority.certificate_pem(); }));
  EXPECT_FALSE(resumes_after([](config::Listener& it) { it.identity_from = config::IdentityFrom::subject; }));
  EXPECT_FALSE(resumes_after([](config::Listener& it) { it.require_certificate = false; }));
  EXPECT_FALSE(resumes_after([](config::Listener& it) { ++it.port; }));
  EXPECT_FALSE(resumes_after([&](config::Listener& it) {
    it.certificate.content = server.certificate_pem();
    it.key.content = server.key_pem();
  }));
}

TEST_P(Tickets, OneWithoutACertificateIsNoUseOnceTheListenerWantsOne) {
  Rig open(tls::minimal_libctx(), [](config::Config& config) { config.listeners[0].require_certificate = false; });
  const auto anonymous = [&] { return open.connect([](SSL* ssl) { SSL_set_max_proto_version(ssl, GetParam()); }); };
  EXPECT_TRUE(open.connect(resuming(anonymous())).peer.resumed);
  EXPECT_EQ(rig.connect(resuming(anonymous())).failure, no_certificate);
}

TEST_P(Tickets, ShardsIssueAndTakeThemAtTheSameTime) {
  std::vector<std::jthread> shards;
  for (const std::string name : {"a", "b", "c"}) {
    shards.emplace_back([this, name, client = client_certificate(name)] {
      for (int round = 0; round < 10; ++round) {
        const Rig::Outcome first = rig.connect(*rig.make_crypto(), showing(client));
        EXPECT_EQ(rig.connect(*rig.make_crypto(), resuming(first)).peer.identity, name);
      }
    });
  }
}

}  // namespace
}  // namespace ternmq::test
