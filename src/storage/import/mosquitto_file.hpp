// Reads Mosquitto's persistence file, mosquitto.db, in its versions 5 and 6.
#pragma once
#include <string_view>
#include <vector>

#include "mqtt/types.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// It borrows the file's bytes, and keeps the file's order. Its texts may be anything. Times are seconds since 1970, or
// 0 for none.
struct MosquittoFile {
  struct Message {
    std::uint64_t id = 0;
    std::int64_t expires_at_s = 0;
    mqtt::Qos qos{};
    bool retain = false;
    bool has_odd_property = false;  // Mosquitto accepts some values that MQTT forbids.
    std::string_view topic;
    Bytes properties;
    Bytes payload;
    std::string_view client_id;  // These three describe its publisher.
    std::string_view user_name;
    std::uint16_t port = 0;
  };

  struct Client {
    std::string_view id;
    std::string_view user_name;
    std::uint16_t port = 0;  // 0 if Mosquitto did not know it.
    std::uint32_t expiry_s = 0;
    std::int64_t expires_at_s = 0;
  };

  // Only the SQLite plugin stores wills.
  struct Will {
    Message message;
    std::uint32_t delay_s = 0;
  };

  enum class Step : std::uint8_t {
    queued,
    sent,      // Or about to be, under its packet id.
    released,  // PUBREC came.
    received,  // From the client, and held back until its PUBREL.
  };

  // `state` is one of Mosquitto's numbers.
  [[nodiscard]] static Step step_of(bool is_outgoing, std::uint8_t state);

  struct Delivery {
    std::string_view client_id;
    std::uint64_t message = 0;
    Step step{};
    mqtt::PacketId packet_id{};
    mqtt::Qos qos{};
    bool retain = false;
    std::uint32_t subscription_id = 0;
  };

  struct Subscription {
    std::string_view client_id;
    std::string_view filter;
    mqtt::Qos qos{};
    bool no_local = false;
    bool retain_as_published = false;
    std::uint32_t identifier = 0;
  };

  std::vector<Message> messages;
  std::vector<Client> clients;
  std::vector<Will> wills;
  std::vector<Delivery> deliveries;
  std::vector<Subscription> subscriptions;
  std::vector<std::uint64_t> retained;
};

// The format has no checksum and no end mark, so only damage to its structure shows.
[[nodiscard]] Outcome<MosquittoFile> read_mosquitto_file(Bytes bytes);

}  // namespace ternmq::storage
