// The whole TLS path, against libssl as the client.
#include "support/tls_fixture.hpp"
#include "tls/channel/contexts.hpp"

namespace ternmq::test {
namespace {

using config::Role;

void expect_echo(Client& service, std::size_t size) {
  std::string payload(size, '\0');
  std::ranges::generate(payload, std::minstd_rand(size));
  service.send(Publish{"devices/echo", payload});
  const std::vector<Publish> echoed = service.receive(1);
  ASSERT_EQ(echoed.size(), 1);
  EXPECT_TRUE(echoed[0].payload == payload) << size;
}

TEST_F(SimulatedTls, EachSuiteCarriesEverySizeAcrossKeyUpdatesAndPadding) {
  serve(tls_listener());
  for (const char* suite : {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}) {
    Client& service = log_in("echo", Role::service, [&](SSL* ssl) {
      SSL_set_ciphersuites(ssl, suite);
      SSL_set_block_padding(ssl, 64);
    });
    EXPECT_STREQ(SSL_get_cipher_name(wire->ssl()), suite);
    service.subscribe("devices/echo");
    for (const std::size_t size : {0, 1, 15, 16, 17, 16'365, 16'366, 16'367, 16'368, 40'000, 600'000}) {
      SSL_key_update(wire->ssl(), size % 2 == 0 ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED);
      expect_echo(service, size);
    }
    EXPECT_EQ(wire->key_updates_received, 6);
    service.leave();
    EXPECT_NE(SSL_get_shutdown(wire->ssl()) & SSL_RECEIVED_SHUTDOWN, 0) << "no close_notify";
  }
}

TEST_F(SimulatedTls, ManyKeyUpdatesGetOneAnswerAndAFloodClosesTheConnection) {
  serve(tls_listener());
  Client& device = log_in("device");
  const auto update = [&](int count) {
    for (int i = 0; i < count; ++i) {
      SSL_key_update(wire->ssl(), SSL_KEY_UPDATE_REQUESTED);
      SSL_do_handshake(wire->ssl());
    }
  };
  update(60);
  expect_nothing(device);
  EXPECT_EQ(wire->key_updates_received, 1);
  update(200);
  wire->flush();
  device.expect("closed");
  expect_log("floods the broker with TLS KeyUpdates");
}

TEST_F(SimulatedTls, AMaximumFragmentLengthHoldsForTicketsAndData) {
  serve(tls_listener("allow_tls12 = true"));
  for (const int tls_version : {TLS1_3_VERSION, TLS1_2_VERSION}) {
    Client& service = log_in("old", Role::service, [&](SSL* ssl) {
      SSL_set_max_proto_version(ssl, tls_version);
      SSL_set_tlsext_max_fragment_length(ssl, TLSEXT_max_fragment_length_512);
    });
    EXPECT_EQ(SSL_version(wire->ssl()), tls_version);
    service.subscribe("devices/echo");
    expect_echo(service, 100'000);
    EXPECT_LE(wire->longest_record_received, 512 + 24);
  }
}

TEST_F(SimulatedTls, AHelloRetryKeepsTheSequenceNumbersRight) {
  serve(tls_listener());
  const tls::Contexts& contexts = simulator->contexts();
  SSL_CTX_set1_groups_list(&contexts.context(0), "P-256");  // The client's first share is X25519.
  expect_nothing(log_in("device"));
  EXPECT_EQ(SSL_get_negotiated_group(wire->ssl()), NID_X9_62_prime256v1);
}

TEST_F(SimulatedTls, ATicketResumesWithItsIdentityUntilTheCertificateExpires) {
  serve(tls_listener());
  log_in("billing", Role::service).leave();
  const auto resume = [&]() -> Client& {
    const tls::Owned<SSL_SESSION> ticket(SSL_get1_session(wire->ssl()));
    return hello(nullptr, {.id = "billing"}, [&](SSL* ssl) { SSL_set_session(ssl, ticket.get()); });
  };
  for (int round = 0; round < 4; ++round) {
    Client& service = resume();
    service.expect("CONNACK 0x00");
    EXPECT_EQ(SSL_session_reused(wire->ssl()), 1);
    service.subscribe("devices/#");
    service.leave();
    simulator->step_wall_clock(7h);
  }
  resume().expect("closed");
  expect_log("the client sent no certificate");
}

TEST_F(SimulatedTls, RefusedHandshakesAreExplainedWithTheAddress) {
  serve(tls_listener() + open_broker());
  const ctl::Credential stranger = ctl::issue({.name = "stranger"}, nullptr);
  const ctl::Credential device = client_certificate("device");
  hello(nullptr, {.id = "a"}).expect("closed");
  expect_log("refused 127.0.0.1:50000: the TLS handshake failed: the client sent no certificate");
  hello(&stranger, {.id = "a"}).expect("closed");
  expect_log(R"("CN=stranger" is not from a known authority)");
  hello(&device, {.id = "a"}, [](SSL* ssl) { SSL_set_max_proto_version(ssl, TLS1_2_VERSION); }).expect("closed");
  expect_log("TLS version is too old for this listener");
  expect_refusal(encode(v5, Connect{.id = "a"}), {});
  expect_log("the client speaks plain MQTT to a TLS port");
  EXPECT_FALSE(TlsWire(simulator->open("127.0.0.9", 1), &device).read());
  expect_log("refused 127.0.0.9:50004: the client speaks TLS to a plain port");
  simulator->step_wall_clock(25h);
  hello(&device, {.id = "a"}).expect("closed");
  expect_log(R"("CN=device" has expired)");
}

TEST_F(SimulatedTls, AForgedRecordEndsTheConnectionAndIsNotActedOn) {
  serve(tls_listener());
  Client& watcher = log_in("watcher", Role::service);
  watcher.subscribe("devices/#");
  Client& device = log_in("device");
  wire->tamper = [](std::string& records) { records[records.size() / 2] ^= 1; };
  device.send(Publish{"devices/device/a", "forged"});
  device.expect("closed");
  EXPECT_EQ(ERR_GET_REASON(ERR_peek_error()), SSL_R_SSLV3_ALERT_BAD_RECORD_MAC);
  expect_nothing(watcher);
  expect_log("a TLS record is damaged or forged");
}

TEST_F(SimulatedTls, ASensorMaySendEverythingBehindFinishedAndGo) {
  serve(tls_listener());
  Client& watcher = log_in("watcher", Role::service);
  watcher.subscribe("devices/#");
  for (const std::string name : {"a", "b", "c", "d", "e", "f"}) {
    const ctl::Credential credential = client_certificate(name);
    {
      TlsWire sensor(simulator->open(), &credential);
      sensor.write(encode(v5, Connect{.id = name, .will = Publish{"devices/" + name + "/will"}}) +
                   encode(v5, Publish{"devices/" + name + "/t", "7"}) + disconnect());
      sensor.finish_writing();
    }
    watcher.expect("PUBLISH devices/" + name + "/t=7");
  }
  expect_nothing(watcher);
}

TEST_F(SimulatedTls, MoreBusyConnectionsThanCachedContextsStillWork) {
  choice.shards = 1;
  serve(tls_listener());
  const ctl::Credential credential = client_certificate("fleet");
  for (int i = 0; i < 300; ++i) {
    const char* const suite = i % 3 == 0 ? "TLS_CHACHA20_POLY1305_SHA256" : "TLS_AES_128_GCM_SHA256";
    hello(&credential, {.id = std::to_string(i)}, [&](SSL* ssl) {
      SSL_set_ciphersuites(ssl, suite);
    }).expect("CONNACK 0x00");
  }
  for (Client& client : clients) {
    client.send(pingreq());
    client.expect("PINGRESP");
  }
}

}  // namespace
}  // namespace ternmq::test
