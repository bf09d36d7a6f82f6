// A client that has lost its access publishes nothing more, whether it is connected, offline or from an earlier run.
#include <openssl/pem.h>

#include "base/text.hpp"
#include "broker/admin/signed_command.hpp"
#include "broker/state/shared_state.hpp"
#include "config/validate/password_file.hpp"
#include "ctl/support/packing.hpp"
#include "support/tls_fixture.hpp"
#include "tls/auth/trust.hpp"
#include "tls/crypto/password.hpp"

namespace ternmq::test {
namespace {

enum class Whereabouts : std::uint8_t { connected, offline, restarted };

class SimulatedLostAccess : public SimulatedTls, public testing::WithParamInterface<Whereabouts> {
 protected:
  static std::string password_line(std::string_view password) {
    config::PasswordHash hash{.rounds = 2, .salt = std::vector<std::uint8_t>(12, 7)};
    hash.digest = tls::hash_password(hash, to_bytes(password)).value_or(hash.digest);
    return "door:" + to_string(hash) + "\n";
  }

  config::Config settings() {
    files["ternmq.toml"] =
        fmt::format("[access]\nmanagement = ['boss']\nmanagement_keys = {{ boss = '{}' }}\n{}\n{}{}\n",
                    to_hex(ctl::public_key_of(*key)), access, tls_listener(), more) +
        "[[listener]]\nport = 1883\ntransport = 'plain'\nallow_from = ['127.0.0.1']\npassword_file = 'passwords'\n";
    const Loaded loaded = load(with_server_files(files));
    EXPECT_EQ(loaded.errors, "");
    return loaded.config;
  }

  // "door" leaves a retained will, which outlasts whoever watches.
  void arrive(bool has_certificate) {
    disk = std::make_unique<SimulatedDisk>();
    simulate(settings(), 1);
    const unsigned delay_s = GetParam() == Whereabouts::connected ? 0 : 30;
    Connect request{.id = "door",
                    .properties = property("session_expiry", 1000),
                    .will = Publish{.topic = "devices/door/state",
                                    .payload = "open",
                                    .qos = 1,
                                    .retain = true,
                                    .properties = property("will_delay", delay_s)}};
    if (has_certificate) {
      door = &hello(&credential, request);
    } else {
      request.user = "door";
      request.password = "first";
      door = &open_from("127.0.0.1", 1);
      door->send(request);
    }
    door->expect("CONNACK 0x00");
    if (GetParam() == Whereabouts::offline) {
      door->vanish();
    } else if (GetParam() == Whereabouts::restarted) {
      restart();
    }
  }

  void restart() {
    settle();
    std::mt19937 random(GTEST_FLAG_GET(random_seed));
    auto left = disk->after(Cut::clean, random);
    clients.clear();
    target.reset();
    disk = std::move(left);
    simulate(settings(), 2);
    settle();
  }

  // A broker that was restarted finds the new files at its next start.
  void apply() {
    if (GetParam() == Whereabouts::restarted) {
      restart();
    } else {
      simulator->reload(settings());
    }
  }

  void order(const std::string& line) {
    Client& boss = log_in("boss");
    boss.send(Publish{std::string(broker::console_topic), "status"});
    boss.next();
    const std::int64_t now_s = simulator->storage().now().wall.time_since_epoch().count();
    const std::string_view id = simulator->shared().metadata.find(broker::MetadataStore::Section::state, "broker");
    const std::string text = broker::SignedCommand{id, 1, now_s, now_s + 60, line}.to_text();
    boss.send(
        Publish{std::string(broker::management_topic), to_hex(ctl::sign(*key, to_bytes(text)).value) + "\n" + text});
    EXPECT_TRUE(boss.next().message.value_or(Publish{}).payload.contains(R"("ok":true)"));
  }

  bool is_will_published() {
    settle();
    if (GetParam() == Whereabouts::connected) {
      door->vanish();
    }
    simulator->advance(400s);
    restart();
    simulator->advance(400s);
    return simulator->shared().retained_messages.used() != 0;
  }

  tls::Owned<EVP_PKEY> key{EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519")};
  // It has the name of the other CA, as after a change of CAs.
  ctl::Credential authority = ctl::issue({.purpose = ctl::Purpose::authority, .name = "test CA"}, nullptr);
  ctl::Credential credential = ctl::issue({.name = "door", .role = config::Role::service}, &authority);
  Files files{{"ca.crt", test_authority().certificate_pem() + authority.certificate_pem()},
              {"passwords", password_line("first")}};
  std::string access;
  std::string more;
  Client* door = nullptr;
};

TEST_P(SimulatedLostAccess, AnAdmittedCertificateKeepsItsWill) {
  arrive(true);
  order("revoke serial=1f");
  apply();
  EXPECT_TRUE(is_will_published());
}

TEST_P(SimulatedLostAccess, AnAdmittedAccountKeepsItsWill) {
  arrive(false);
  apply();
  EXPECT_TRUE(is_will_published());
}

TEST_P(SimulatedLostAccess, ARevokedSerialLosesIt) {
  arrive(true);
  order("revoke serial=" + tls::serial_of(*credential.certificate));
  EXPECT_EQ(simulator->drops(broker::DropReason::publish_denied), 1);
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, ARevokedIdentityLosesIt) {
  arrive(true);
  order("revoke door");
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, ACertificateOnTheCrlLosesIt) {
  arrive(true);
  const tls::Owned<X509_CRL> list(X509_CRL_new());
  X509_REVOKED* const entry = X509_REVOKED_new();
  ASN1_TIME* const time = X509_getm_notBefore(credential.certificate.get());
  const tls::Owned<BIO> pem(BIO_new(BIO_s_mem()));
  ctl::require(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(credential.certificate.get())) == 1 &&
               X509_REVOKED_set_revocationDate(entry, time) == 1 && X509_CRL_add0_revoked(list.get(), entry) == 1 &&
               X509_CRL_set1_lastUpdate(list.get(), time) == 1 &&
               X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(authority.certificate.get())) == 1 &&
               X509_CRL_sign(list.get(), authority.key.get(), EVP_sha256()) > 0 &&
               PEM_write_bio_X509_CRL(pem.get(), list.get()) == 1);
  files["crl.pem"] = tls::text_of(*pem);
  more = "crl = 'crl.pem'";
  apply();
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, AClientOfACaThatIsGoneLosesIt) {
  arrive(true);
  files.erase("ca.crt");
  log_in("neighbour");
  apply();
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, AChangedRoleLosesIt) {
  arrive(true);
  access = "roles_from_certificates = 'none'";
  apply();
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, ARemovedAccountLosesIt) {
  arrive(false);
  order("remove-account door");
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, AChangedPasswordLosesIt) {
  arrive(false);
  files["passwords"] = password_line("second");
  apply();
  EXPECT_FALSE(is_will_published());
}

TEST_P(SimulatedLostAccess, ADeviceOutsideTheAllowlistLosesIt) {
  arrive(false);
  access = "registry = 'allowlist'";
  apply();
  EXPECT_FALSE(is_will_published());
}

INSTANTIATE_TEST_SUITE_P(, SimulatedLostAccess,
                         testing::Values(Whereabouts::connected, Whereabouts::offline, Whereabouts::restarted));

}  // namespace
}  // namespace ternmq::test
