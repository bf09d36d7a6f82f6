// This shard's sessions as members of shared groups.
#pragma once
#include <optional>
#include <string_view>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authorizer;
class JournalWriter;
class Outbound;
class SessionTable;
class ShardChannel;
class SharedGroups;
struct Publication;
struct ShardContext;

class SharedMembers : Pinned {
 public:
  SharedMembers(ShardContext& context, JournalWriter& journal, SessionTable& session_table, ShardChannel& channel,
                Authorizer& authorizer, Outbound& outbound, SharedGroups& groups)
      : context_(context),
        journal_(journal),
        session_table_(session_table),
        channel_(channel),
        authorizer_(authorizer),
        outbound_(outbound),
        groups_(groups) {}

  [[nodiscard]] static Membership* find(const Session& session, std::string_view name);
  void join(Session& session, std::string_view name, const mqtt::SubscriptionOptions& options);
  void leave(Membership& membership);

  // Tells the session's groups whether it is online, and who it is.
  void announce(const Session& session);
  // For a session that has gone offline: other members get what it has not acknowledged.
  void give_back(Session& session);
  // For a group whose home is this shard: the QoS at which the member can be sent the message now, if it can.
  [[nodiscard]] std::optional<mqtt::Qos> qos_if_ready(MembershipId id, const MessageView& message);
  // Call it after `qos_if_ready`. A message at QoS 0 is not settled.
  void send_now(MembershipId id, mqtt::Qos qos, Publication& publication, std::uint32_t order);
  // The delivery needs no other member: it is done, refused or dropped.
  void settle(Delivery& delivery) {
    if (delivery.membership != nullptr) [[unlikely]] {
      report(delivery, false);
    }
  }

  void on_shard_message(ShardIndex from, msg::GroupDelivery& offer);
  void on_shard_message(ShardIndex from, const msg::GroupLeft& left);
  // The member's session, or null if it has left the group.
  [[nodiscard]] Session* session_of(const msg::GroupOverrun& overrun);

 private:
  void announce(const Membership& membership);
  void report(Delivery& delivery, bool gives_back);
  void destroy_if_done(const Membership& membership);

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  Outbound& outbound_;
  SharedGroups& groups_;
  Slab<Membership> memberships_;
};

}  // namespace ternmq::broker
