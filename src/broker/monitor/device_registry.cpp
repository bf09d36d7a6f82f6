#include "broker/monitor/device_registry.hpp"

#include <nlohmann/json.hpp>
#include "base/text.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

void DeviceRegistry::note_arrival(Connection& connection) {
  const Actor actor = connection.session->actor();
  if (context_.config.access.registry != config::RegistryMode::off && actor.role == config::Role::device &&
      actor.identity.size() <= MetadataStore::name_bytes_max) {
    connection.is_registered = true;
    const Device seen{.address = to_string(connection.remote.address),
                      .serial = connection.connect_info->certificate.serial};
    channel_.send(0, msg::DevicePresence{std::string(actor.identity), std::make_unique<Device>(seen)});
  }
}

void DeviceRegistry::note_departure(const Connection& connection) {
  if (connection.is_registered) {
    channel_.send(0, msg::DevicePresence{std::string(connection.session->name.identity())});
  }
}

void DeviceRegistry::on_shard_message(ShardIndex /*from*/, const msg::DevicePresence& seen) {
  std::uint32_t& count = connections_[seen.identity];
  count = seen.connect_info != nullptr ? count + 1 : count - 1;
  if (count == 0) {
    connections_.erase(seen.identity);
  }
  MetadataStore& metadata = context_.shared.metadata;
  const std::string_view entry = metadata.find(MetadataStore::Section::device, seen.identity);
  if ((entry.empty() && seen.connect_info == nullptr) || !journal_.accepts_writes()) {
    return;
  }
  if (entry.empty() && metadata.all(MetadataStore::Section::device).size() >= context_.limits.devices_max) {
    context_.warn([&] { return fmt::format("the registry is full, so {} is not recorded", quote(seen.identity)); });
    return;
  }
  Device device = Device::parse(entry);
  device.last_seen = context_.now.wall.time_since_epoch().count();
  device.first_seen = device.first_seen != 0 ? device.first_seen : device.last_seen;
  if (seen.connect_info != nullptr) {
    device.address = seen.connect_info->address;
    device.serial = seen.connect_info->serial;
  }
  metadata.put(journal_, MetadataStore::Section::device, seen.identity, device.to_text());
}

Json DeviceRegistry::describe(std::string_view identity, std::string_view entry) const {
  const Device device = Device::parse(entry);
  const bool is_connected = connections_.contains(identity);
  Json json;
  json["identity"] = identity;
  json["listed"] = device.is_listed;
  json["connected"] = is_connected;
  if (device.first_seen != 0) {
    json["first_seen"] = to_iso_second(device.first_seen);
    json["last_seen"] = to_iso_second(is_connected ? context_.now.wall.time_since_epoch().count() : device.last_seen);
    json["address"] = device.address;
    json["serial"] = device.serial;
  }
  return json;
}

}  // namespace ternmq::broker
