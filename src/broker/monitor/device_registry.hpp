// Records when each device was last seen, and from where. The first shard stores the entries.
#pragma once
#include <map>

#include "base/json.hpp"
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class JournalWriter;
class ShardChannel;
struct ShardContext;

class DeviceRegistry : Pinned {
 public:
  DeviceRegistry(ShardContext& context, JournalWriter& journal, ShardChannel& channel)
      : context_(context), journal_(journal), channel_(channel) {}

  // Call these on the connection's shard, while it still has its session.
  void note_arrival(Connection& connection);
  void note_departure(const Connection& connection);

  void on_shard_message(ShardIndex from, const msg::DevicePresence& seen);
  [[nodiscard]] Json describe(std::string_view identity, std::string_view entry) const;

 private:
  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  std::map<std::string, std::uint32_t, std::less<>> connections_;  // By identity.
};

}  // namespace ternmq::broker
