// Who gets in when room is short, and how fast a device may send.
#include <gmock/gmock.h>

#include "broker/transport/admission_queue.hpp"
#include "support/tls_fixture.hpp"

namespace ternmq::test {
namespace {

std::string client_hello() {
  const tls::Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  const tls::Owned<SSL> ssl(SSL_new(context.get()));
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_connect(ssl.get());
  std::string bytes(BIO_ctrl_pending(SSL_get_wbio(ssl.get())), 0);
  BIO_read(SSL_get_wbio(ssl.get()), bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

class SimulatedAdmission : public SimulatedTls {
 protected:
  SimulatedAdmission() { choice.shards = 1; }

  // It says hello, and no more.
  Wire& start_handshake(std::string_view address) {
    Wire& stalled = *wires.emplace_back(simulator->open(address));
    stalled.write(client_hello());
    return stalled;
  }

  static bool is_answered(Wire& stalled) { return !stalled.read().value_or("").empty(); }

  std::vector<std::unique_ptr<Wire>> wires;
};

TEST_F(SimulatedAdmission, AnAddressThatNeverLogsInMakesRoomForAnother) {
  configure("[limits]\npending_logins_max = 16");
  for (int count = 1; count < 16; ++count) {
    open_from("127.0.0.9");
  }
  Client& newest = open_from("127.0.0.9");
  open_from("127.0.0.9").expect("closed");
  expect_log("16 others have not logged in yet");

  connect("honest");
  newest.expect("closed");
  expect_log("was evicted for a new connection");
}

TEST_F(SimulatedAdmission, AnyNumberOfDevicesMayShareAnAddress) {
  configure("[limits]\npending_logins_max = 16");
  for (int count = 0; count < 200; ++count) {
    connect({.id = "behind-nat-" + std::to_string(count)});
  }
  EXPECT_THAT(simulator->log(), testing::Not(testing::HasSubstr("refused")));
}

TEST_F(SimulatedAdmission, AHelloPastTheBoundWaitsWithoutAnAnswerUntilAHandshakeEnds) {
  serve(tls_listener("[limits]\nhandshakes_max = 2"));
  Wire& first = start_handshake("127.0.0.9");
  EXPECT_TRUE(is_answered(first));
  EXPECT_TRUE(is_answered(start_handshake("127.0.0.9")));
  Wire& third = start_handshake("127.0.0.9");
  EXPECT_FALSE(is_answered(third));
  expect_log("new TLS handshakes wait: 2 are unfinished");

  first.finish_writing();
  EXPECT_TRUE(is_answered(third));
}

TEST_F(SimulatedAdmission, StalledHandshakesOfOneAddressDoNotKeepAnotherOut) {
  serve(tls_listener("[limits]\nhandshakes_max = 4"));
  for (int count = 0; count < 50; ++count) {
    start_handshake("127.0.0.9");
  }
  simulator->advance(200ms);
  log_in("honest");
  expect_log("it had not finished its TLS handshake, and was evicted for a new one");
}

TEST_F(SimulatedAdmission, ALongLineSpendsNoHandshakeOnThoseWhoHaveHungUp) {
  serve(tls_listener("[limits]\nhandshakes_max = 1"));
  Wire& first = start_handshake("127.0.0.9");
  for (int count = 0; count < 20; ++count) {
    start_handshake("127.0.0.9");
  }
  simulator->settle();
  Wire& gone = start_handshake("127.0.0.8");
  simulator->settle();
  gone.finish_writing();
  simulator->settle();

  first.finish_writing();
  EXPECT_FALSE(is_answered(gone));
  EXPECT_TRUE(is_answered(*wires[1]));
}

TEST_F(SimulatedAdmission, HandshakesGoOnWhileEveryTurnHasMessages) {
  serve(tls_listener(""));
  Client& busy = log_in("busy", config::Role::service);
  Wire& newcomer = start_handshake("127.0.0.9");
  simulator->reads_settle = false;
  int turns = 0;
  for (; turns < 100 && !is_answered(newcomer); ++turns) {
    busy.send(Publish{.topic = "news"});
    simulator->step();
  }
  EXPECT_LT(turns, 100);
}

TEST(WaitingLine, RefusesALastingFloodButNotTheWaveThatComesAfterALull) {
  broker::AdmissionQueue line;
  RunTime now;
  std::uint32_t arrived = 0;
  // One is served in each 10 ms. Returns how many were refused.
  const auto pass = [&](Duration span, int offered_each_time) {
    int refused = 0;
    for (const RunTime end = now + span; now < end; now += 10ms) {
      for (int count = 0; count < offered_each_time; ++count) {
        if (line.is_crowded(now)) {
          ++refused;
        } else {
          line.push({.connection = {.slot = ++arrived}, .since = now});
        }
      }
      line.erase(line.next(now).connection);
    }
    return refused;
  };
  EXPECT_EQ(pass(2s, 10), 0);
  EXPECT_GT(pass(4s, 10), 2000);
  pass(3s, 0);
  EXPECT_EQ(pass(1s, 100), 0);
}

TEST(SourcePrefix, IsAnIpv4AddressOrAnIpv6Site) {
  const auto of = [](std::string_view text) { return broker::source_prefix_of(*parse_address(text)); };
  EXPECT_EQ(of("2001:db8:0:100::1"), of("2001:db8:0:1ff::2"));
  EXPECT_NE(of("2001:db8:0:100::1"), of("2001:db8:0:200::1"));
  EXPECT_NE(of("192.0.2.1"), of("192.0.2.2"));
  EXPECT_NE(of("192.0.2.1"), of("0:c0:2:100::"));
}

TEST_F(SimulatedAdmission, AFastDeviceIsSlowedToItsRateAndLosesNothing) {
  serve(tls_listener("[limits]\ndevice_packets_per_s = 10"));
  Client& service = log_in("billing", config::Role::service);
  service.subscribe("devices/#");
  Client& device = log_in("meter");
  for (int count = 0; count < 60; ++count) {
    device.send(Publish{"devices/meter/reading", std::to_string(count)});
  }
  std::vector<Publish> got = service.receive(60);
  EXPECT_EQ(got.size(), 10);  // A second's worth passes at once.
  simulator->advance(2s);
  std::ranges::move(service.receive(60), std::back_inserter(got));
  EXPECT_THAT(got.size(), testing::AnyOf(29, 30));
  simulator->advance(4s);
  std::ranges::move(service.receive(60), std::back_inserter(got));
  ASSERT_EQ(got.size(), 60);
  for (std::size_t index = 0; index < got.size(); ++index) {
    EXPECT_EQ(got[index].payload, std::to_string(index));
  }
}

TEST_F(SimulatedAdmission, BytesAreLimitedTooButNotForAService) {
  serve(tls_listener("[limits]\ndevice_bytes_per_s = 10000"));
  Client& reader = log_in("reader", config::Role::service);
  reader.subscribe("devices/#");
  for (const auto& [role, passed] : {std::pair(config::Role::service, 8), std::pair(config::Role::device, 2)}) {
    Client& writer = log_in("meter", role);
    for (int count = 0; count < 8; ++count) {
      writer.send(Publish{"devices/meter/photo", std::string(5000, 'x')});
    }
    EXPECT_EQ(reader.receive(8).size(), passed);
  }
}

TEST_F(SimulatedAdmission, AHeldDeviceMayPingButNotFlood) {
  serve(tls_listener("[limits]\ndevice_packets_per_s = 1"));
  Client& device = log_in("meter");
  device.send(Publish{"devices/meter/reading", "1"});
  device.send(pingreq());
  device.expect("PINGRESP");
  for (int count = 0; count < 1001; ++count) {
    device.send(pingreq());
  }
  settle();
  expect_log("it floods the broker with PINGREQ");
}

}  // namespace
}  // namespace ternmq::test
