// What may come before and around MQTT: PROXY headers and WebSocket frames, in segments of any size.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using namespace std::string_literals;

// The key and its answer are the example of RFC 6455.
constexpr std::string_view opening =
    "GET /mqtt HTTP/1.1\r\nhost: a\r\nUPGRADE: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: x, "
    "mqtt\r\n\r\n";
constexpr std::string_view accepted =
    "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n";

std::string frame(unsigned first_byte, std::string payload) {
  constexpr std::string_view mask = "\x11\x92\x33\xF4";
  for (std::size_t i = 0; i < payload.size(); ++i) {
    payload[i] = static_cast<char>(payload[i] ^ mask[i % 4]);
  }
  const auto size = static_cast<unsigned>(payload.size());
  return u8(first_byte) + (size < 126 ? u8(0x80 | size) : u8(0xFE) + u16(size)) + std::string(mask) + payload;
}

class SimulatedFraming : public Simulated {
 protected:
  void SetUp() override {
    const std::string listener = "[[listener]]\nport = 0\ntransport = \"plain\"\nlogin = \"anonymous\"\n";
    configure(listener + "allow_from = [\"127.0.0.1\"]\nprotocol = \"websocket\"\n" + listener +
              "allow_from = [\"10.0.0.0/8\", \"fd00::/16\"]\nproxy_from = [\"192.0.2.1\"]");
  }

  std::unique_ptr<Wire> trickle(const std::string& bytes, std::string_view from, ListenerIndex listener) {
    std::unique_ptr<Wire> wire = simulator->open(from, listener);
    for (std::size_t at = 0; at < bytes.size();) {
      const std::size_t size = 1 + random() % (random() % 2 == 0 ? 3 : 400);
      wire->write(bytes.substr(at, size));
      at += size;
      settle();
    }
    return wire;
  }

  std::mt19937 random{static_cast<std::uint32_t>(GTEST_FLAG_GET(random_seed))};
};

TEST_F(SimulatedFraming, PacketsNeedNotAlignWithFramesOrSegments) {
  covers("v5 [MQTT-6.0.0-2] [MQTT-6.0.0-4]");
  covers("v3.1.1 [MQTT-6.0.0-2] [MQTT-6.0.0-4]");
  Client& reader = subscriber("reader", "a");
  for (std::uint32_t round = 0; round < seed_count(30); ++round) {
    const std::string payload(random() % 700, 'x');
    std::string mqtt = encode(v311, Connect{.id = std::to_string(round), .will = Publish{"a", "will"}}) +
                       encode(v311, Publish{"a", payload}) + disconnect();
    std::string stream(opening);
    for (bool is_fragmented = false; !mqtt.empty();) {
      const std::string part = mqtt.substr(0, random() % 300);
      mqtt.erase(0, part.size());
      const bool is_final = mqtt.empty() || random() % 2 == 0;
      stream += frame(0x89, "hi") + frame((is_final ? 0x80U : 0U) | (is_fragmented ? 0U : 2U), part);
      is_fragmented = !is_final;
    }
    const std::string answer = trickle(stream + frame(0x88, ""), "127.0.0.1", 1)->read().value_or("");
    EXPECT_EQ(reader.next().message.value_or(Publish{.payload = "none"}).payload, payload);
    EXPECT_TRUE(answer.contains(std::string(accepted) + "\x8A\x02hi"));
    EXPECT_TRUE(answer.contains("\x82\x04\x20\x02\0\0"s) && answer.ends_with("\x88\x02\x03\xE8"));
  }
  expect_nothing(reader);
}

TEST_F(SimulatedFraming, ABadFrameEndsTheConnection) {
  covers("v5 [MQTT-6.0.0-1]");
  covers("v3.1.1 [MQTT-6.0.0-1]");
  const std::string hello = encode(v311, Connect{.id = "a"});
  for (const std::string& bad : {frame(0x81, hello), frame(0x80, hello), frame(0xC2, hello), frame(0x83, hello),
                                 "\x82" + u8(static_cast<unsigned>(hello.size())) + hello, frame(0x09, ""),
                                 frame(0x89, std::string(126, 'x')), frame(0x02, "") + frame(0x82, hello)}) {
    const std::unique_ptr<Wire> wire = trickle(std::string(opening) + bad, "127.0.0.1", 1);
    EXPECT_TRUE(wire->read().value_or("").ends_with(std::string(accepted) + "\x88\x02\x03\xE8"));
    EXPECT_EQ(wire->read(), std::nullopt);
  }
  expect_log("it sent MQTT in a WebSocket text frame");
}

TEST_F(SimulatedFraming, OnlyAListedProxyNamesTheClientsAddress) {
  const std::string binary = "\r\n\r\n\0\r\nQUIT\n"s;
  const std::string six = "\xFD" + std::string(14, '\0') + "\x07";
  const std::vector<std::array<std::string, 3>> cases{
      {"192.0.2.1", "PROXY TCP4 10.1.2.3 192.0.2.9 4711 1883\r\n", "at 10.1.2.3:4711 connected"},
      {"192.0.2.1", "PROXY TCP6 fd00::5 ::1 4712 1883\r\n", "at [fd00::5]:4712 connected"},
      {"192.0.2.1", binary + "\x21\x11" + u16(17) + u32(0x0A000009) + u32(1) + u16(4713) + u16(1) + "\x04" + text("xx"),
       "at 10.0.0.9:4713 connected"},
      {"192.0.2.1", binary + "\x21\x21" + u16(36) + six + six + u16(4714) + u16(1), "at [fd00::7]:4714 connected"},
      {"192.0.2.1", "PROXY TCP4 11.1.2.3 192.0.2.9 4715 1883\r\n",
       "11.1.2.3:4715: it is not in the listener's allow_from"},
      {"192.0.2.1", "PROXY TCP4 10.1.2.3 192.0.2.9 70000 1883\r\n", "its PROXY header is malformed"},
      {"192.0.2.1", binary + "\x21\x21" + u16(12) + std::string(12, '\1'), "its PROXY header is malformed"},
      {"192.0.2.1", "PROXY " + std::string(200, 'x'), "its PROXY header is malformed"},
      {"192.0.2.1", "", "sent no PROXY header"},
      {"10.0.0.1", "PROXY TCP4 10.1.2.3 192.0.2.9 4716 1883\r\n", "refused 10.0.0.1:"},
  };
  for (const auto& [from, header, logged] : cases) {
    const std::size_t before = simulator->log().size();
    const std::unique_ptr<Wire> wire = trickle(header + encode(v311, Connect{.id = "a"}), from, 2);
    EXPECT_EQ(wire->read().value_or("").starts_with(' '), logged.ends_with("connected"));
    EXPECT_TRUE(simulator->log().substr(before).contains(logged)) << simulator->log().substr(before);
  }
}

}  // namespace
}  // namespace ternmq::test
