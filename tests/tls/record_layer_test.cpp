// The record layer alone: RFC 8448's vectors, and records that libssl would never send.
#include "tls/channel/record_layer.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "base/text.hpp"

namespace ternmq::tls {
namespace {

using Status = TlsProgress::Status;
using namespace std::string_literals;

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    bytes += static_cast<char>(parse_number<std::uint8_t>(hex.substr(0, 2), 16).value_or(0));
  }
  return bytes;
}

// The figures are those of RFC 8448, section 3.
class Records : public testing::Test {
 protected:
  void SetUp() override {
    std::iota(payload.begin(), payload.end(), 0);
    restart();
  }

  void restart(std::uint32_t records_per_key = default_records_per_key) {
    if (server != nullptr) {
      server->release(aead);
    }
    server = RecordLayer::create(aead, {.receive_secret = to_bytes(client_secret),
                                        .send_secret = to_bytes(server_secret),
                                        .records_sent = 1,
                                        .records_per_key = records_per_key});
    ASSERT_NE(server, nullptr);
    ASSERT_TRUE(aead.install(client_keys, to_bytes(client_secret)));
  }

  // `inner` ends in its type, or in padding after it.
  std::string from_client(const std::string& inner) {
    const std::size_t size = inner.size() + tag_bytes;
    std::string record =
        "\x17\x03\x03"s + static_cast<char>(size >> 8) + static_cast<char>(size) + std::string(size, '\0');
    EXPECT_TRUE(aead.seal(client_keys, to_bytes(inner).first(inner.size() - 1), inner.back(),
                          reinterpret_cast<std::uint8_t*>(record.data())));
    return record;
  }

  TlsProgress open(const std::string& wire) { return server->open(aead, to_bytes(wire), plaintext, reply); }

  std::string client_secret = from_hex("9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5");
  std::string server_secret = from_hex("a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643");
  std::string payload = std::string(50, '\0');
  Aead aead;
  std::unique_ptr<RecordLayer> server;
  SizedKeys<Suite::aes_128_gcm> client_keys;
  Buffer plaintext;
  Buffer reply;
};

TEST_F(Records, MatchRfc8448) {
  const std::string data = from_hex(
      "1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b46b395bd54a9a20441e2b62974e1f5a6292a2"
      "977014bd1e3deae63aeebb21694915e4");
  EXPECT_EQ(open(data.substr(0, data.size() - 1)).consumed, 0);
  EXPECT_EQ(open(data + from_hex("1703030013c9872760655666b74d7ff1153efd6db6d0b0e3")).status, Status::closed);
  EXPECT_EQ(to_text(plaintext.bytes()), payload);

  ASSERT_TRUE(server->seal(aead, to_bytes(payload), reply));
  EXPECT_EQ(
      to_text(reply.bytes()),
      from_hex("17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90e6dffc602dcb501a59a8fcc4"
               "9c4bf2e5f0a21c0047c2abf332540dd032e167c2955d"));
}

TEST_F(Records, EveryFlippedBitIsCaught) {
  const std::string record = from_client("hello\x17");
  for (std::size_t bit = 0; bit < 8 * record.size(); ++bit) {
    restart();
    std::string altered = record;
    altered[bit / 8] = static_cast<char>(altered[bit / 8] ^ 1 << bit % 8);
    const TlsProgress progress = open(altered);
    EXPECT_TRUE(progress.status == Status::failed || progress.consumed == 0) << bit;
    EXPECT_TRUE(plaintext.empty());
  }
}

TEST_F(Records, AReplayedRecordFails) {
  const std::string record = from_client("once\x17");
  EXPECT_EQ(open(record + record).status, Status::failed);
  EXPECT_EQ(to_text(plaintext.bytes()), "once");
}

TEST_F(Records, AuthenticButIllegalRecordsFail) {
  const std::vector<std::vector<std::string>> cases{
      {"\0\0\0"s},                            // Only padding.
      {"\x01\x14"},                           // ChangeCipherSpec.
      {"\x16"},                               // An empty handshake record.
      {"\x01\0\0\0\x16"s},                    // ClientHello.
      {"\x18\0\0\x01\x02\x16"s},              // A KeyUpdate with a bad request.
      {"\x18\0\0\x01\0\x18\x16"s},            // A KeyUpdate that does not end its record.
      {"\x18\0\x16"s, "data\x17"},            // Data inside a split KeyUpdate.
      {"\x01\x15"},                           // Half an alert.
      {"\x02\x28\x15"},                       // A fatal alert.
      {std::string(16'385, 'x') + "\x17"},    // Too much content.
      {"x\x17" + std::string(16'384, '\0')},  // Too much padding.
  };
  for (const std::vector<std::string>& records : cases) {
    restart();
    std::string wire;
    for (const std::string& inner : records) {
      wire += from_client(inner);
    }
    EXPECT_EQ(open(wire).status, Status::failed) << quote(records.front());
    EXPECT_TRUE(plaintext.empty());
  }
}

TEST_F(Records, ASplitKeyUpdateAndEmptyRecordsAreTaken) {
  std::string wire = from_client("\x17");
  wire += from_client("\x18\0\x16"s);
  wire += from_client("\0\x01\0\x16\0\0"s);
  ASSERT_TRUE(aead.update(client_keys));
  wire += from_client("a\0\x17\0"s);
  EXPECT_EQ(open(wire).status, Status::open);
  EXPECT_EQ(to_text(plaintext.bytes()), "a\0"s);
}

TEST_F(Records, KeysAreRenewedInBothDirectionsAtTheirUsageLimit) {
  restart(4);
  const auto client =
      RecordLayer::create(aead, {.receive_secret = to_bytes(server_secret), .send_secret = to_bytes(client_secret)});
  ASSERT_NE(client, nullptr);
  SizedKeys<Suite::aes_128_gcm> ticket_keys;
  std::array<std::uint8_t, 22> ticket{0x17, 3, 3, 0, 17};  // Stands for record 0.
  ASSERT_TRUE(aead.install(ticket_keys, to_bytes(server_secret)) && aead.seal(ticket_keys, {}, 0x17, ticket.data()));
  client->open(aead, ticket, plaintext, reply);

  constexpr std::size_t rounds = 40;
  constexpr std::size_t key_update_bytes = 27;
  std::array<std::size_t, 2> updates{};
  for (std::size_t turn = 0; turn < 2 * rounds; ++turn) {
    Buffer wire;
    ASSERT_TRUE((turn % 2 == 0 ? server : client)->seal(aead, to_bytes(payload), wire));
    updates[turn % 2] += (wire.size() - payload.size() - 22) / key_update_bytes;
    ASSERT_EQ((turn % 2 == 0 ? client : server)->open(aead, wire.bytes(), plaintext, reply).status, Status::open);
  }
  EXPECT_EQ(plaintext.size(), 2 * rounds * payload.size());
  EXPECT_GE(updates[0], rounds / 4);
  EXPECT_GE(updates[1], rounds / 5) << "the client's own limit is far off, so each of these was asked for";
}

}  // namespace
}  // namespace ternmq::tls
