#include "storage/import/mosquitto_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "mqtt/properties.hpp"

namespace ternmq::storage {
namespace {

using mqtt::Property;
using mqtt::Qos;
using mqtt::Reader;
using Step = MosquittoFile::Step;

constexpr std::string_view magic{"\0\xB5\0mosquitto db", 15};
constexpr std::uint32_t version_min = 5;
constexpr std::uint32_t version_max = 6;

enum class Chunk : std::uint8_t { settings = 1, message, delivery, retained, subscription, client };

// Only whether a chunk is valid matters, so one violation serves for all its fields.
constexpr mqtt::Violation unsound{mqtt::Reason::malformed_packet, "a value is out of range"};

// The chunks are C structures. Their 64-bit members are in the writer's byte order, and the rest is big-endian.
template <typename Number>
Number take_native(Reader& in) {
  Number number = 0;
  if (const Bytes bytes = in.take(sizeof(number)); !bytes.empty()) {
    std::memcpy(&number, bytes.data(), sizeof(number));
  }
  return number;
}

std::string_view take_text(Reader& in, std::size_t size) { return to_text(in.take(size)); }

Qos take_qos(Reader& in) {
  const std::uint8_t qos = in.u8();
  in.require(qos <= 2, unsound);
  return static_cast<Qos>(qos);
}

void read_settings(Reader& in) {
  in.take(9);  // The last message's id, and whether Mosquitto was stopping.
  in.require(in.u8() == sizeof(std::uint64_t), unsound);
  in.require(in.rest().size() < 8, unsound);
}

MosquittoFile::Message read_message(Reader& in) {
  MosquittoFile::Message message{.id = take_native<std::uint64_t>(in), .expires_at_s = take_native<std::int64_t>(in)};
  const std::uint32_t payload_size = in.u32();
  in.u16();  // The publisher's packet id.
  const std::uint16_t client_id_size = in.u16();
  const std::uint16_t user_name_size = in.u16();
  const std::uint16_t topic_size = in.u16();
  message.port = in.u16();
  message.qos = take_qos(in);
  message.retain = in.u8() != 0;
  message.client_id = to_text(in.take(client_id_size));
  message.user_name = to_text(in.take(user_name_size));
  message.topic = take_text(in, topic_size);
  message.payload = in.take(payload_size);
  if (!in.empty()) {
    Reader block(in.rest());
    message.properties = mqtt::read_properties(block, mqtt::forwarded_properties).encoded;
    message.has_odd_property =
        block.failure() == &mqtt::violation::bad_property_value || block.failure() == &mqtt::violation::bad_text;
    in.require(message.has_odd_property || (block.failure() == nullptr && block.empty()), unsound);
  }
  return message;
}

MosquittoFile::Delivery read_delivery(Reader& in) {
  constexpr std::uint8_t last_state = 11;
  MosquittoFile::Delivery delivery{.message = take_native<std::uint64_t>(in), .packet_id = mqtt::PacketId{in.u16()}};
  const std::uint16_t id_size = in.u16();
  delivery.qos = take_qos(in);
  const std::uint8_t state = in.u8();
  delivery.retain = in.u8() >> 4 != 0;
  const std::uint8_t is_outgoing = in.u8();
  in.require(state <= last_state && is_outgoing <= 1, unsound);
  delivery.step = MosquittoFile::step_of(is_outgoing == 1, state);
  in.require(delivery.step != Step::released || delivery.qos == Qos::exactly_once, unsound);
  delivery.client_id = take_text(in, id_size);
  if (!in.empty()) {
    delivery.subscription_id =
        mqtt::read_properties(in, {Property::subscription_id}).number(Property::subscription_id).value_or(0);
  }
  return delivery;
}

MosquittoFile::Subscription read_subscription(Reader& in) {
  MosquittoFile::Subscription subscription{.identifier = in.u32()};
  const std::uint16_t id_size = in.u16();
  const std::uint16_t filter_size = in.u16();
  subscription.qos = take_qos(in);
  const std::uint8_t options = in.u8();
  subscription.no_local = (options & 4) != 0;
  subscription.retain_as_published = (options & 8) != 0;
  in.take(2);
  subscription.client_id = take_text(in, id_size);
  subscription.filter = take_text(in, filter_size);
  in.require(subscription.identifier <= mqtt::varint_max, unsound);
  return subscription;
}

MosquittoFile::Client read_client(Reader& in, std::uint32_t version) {
  MosquittoFile::Client client{.expires_at_s = take_native<std::int64_t>(in)};
  client.expiry_s = in.u32();
  in.u16();  // The last packet id.
  const std::size_t id_size = in.u16();
  std::size_t name_size = 0;
  if (version >= 6) {
    client.port = in.u16();
    name_size = in.u16();
    in.take(in.peek().size() == id_size + name_size ? 0 : 4);  // 32-bit x86 does not pad.
  }
  client.id = take_text(in, id_size);
  client.user_name = take_text(in, name_size);
  return client;
}

// False for an unknown chunk type.
bool read_chunk(std::uint32_t type, Reader& in, std::uint32_t version, MosquittoFile& file) {
  switch (static_cast<Chunk>(std::min<std::uint32_t>(type, UINT8_MAX))) {
    case Chunk::settings:
      read_settings(in);
      return true;
    case Chunk::message:
      file.messages.push_back(read_message(in));
      return true;
    case Chunk::delivery:
      file.deliveries.push_back(read_delivery(in));
      return true;
    case Chunk::retained:
      file.retained.push_back(take_native<std::uint64_t>(in));
      return true;
    case Chunk::subscription:
      file.subscriptions.push_back(read_subscription(in));
      return true;
    case Chunk::client:
      file.clients.push_back(read_client(in, version));
      return true;
  }
  return false;
}

}  // namespace

Step MosquittoFile::step_of(bool is_outgoing, std::uint8_t state) {
  if (!is_outgoing) {
    return Step::received;
  }
  if (state == 6 || state == 9) {
    return Step::released;
  }
  return state >= 2 && state <= 5 ? Step::sent : Step::queued;
}

Outcome<MosquittoFile> read_mosquitto_file(Bytes bytes) {
  Reader in(bytes);
  if (!magic.starts_with(to_text(bytes).substr(0, magic.size()))) {
    return fail("it is not Mosquitto's persistence file, or its start is damaged");
  }
  in.take(magic.size() + 4);  // With a checksum that Mosquitto never fills in.
  const std::uint32_t version = in.u32();
  if (in.empty()) {
    return fail("it is cut short at its start");
  }
  if (version < version_min) {
    return fail(fmt::format("it has the old format {}, which Mosquitto 1.6 or later converts when it stops", version));
  }
  if (version > version_max) {
    return fail(fmt::format("it has the format {}, and this release reads none after {}", version, version_max));
  }
  MosquittoFile file;
  while (!in.empty()) {
    const std::size_t at = bytes.size() - in.peek().size();
    const std::uint32_t type = in.u32();
    Reader chunk(in.take(in.u32()));
    if (in.failure() != nullptr) {
      return fail(fmt::format("it is cut short or damaged, in the record at byte {}", at));
    }
    if (!read_chunk(type, chunk, version, file) || chunk.failure() != nullptr || !chunk.empty()) {
      return fail(fmt::format("it is damaged, in the record at byte {}", at));
    }
  }
  return file;
}

}  // namespace ternmq::storage
