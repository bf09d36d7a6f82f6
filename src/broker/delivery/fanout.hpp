// Takes a published message to its subscribers here, to the other shards that want it, and to its retained store.
#pragma once
#include <array>

#include "base/pinned.hpp"
#include "broker/routing/router.hpp"
#include "mqtt/burst.hpp"

namespace ternmq::broker {

class Barriers;
class BodyStaging;
class Holds;
class JournalWriter;
class Outbound;
class RetainedReplay;
class RetainedStore;
class ShardChannel;
class SharedGroups;
class TelemetryWriter;
struct ShardContext;

// MQTT 3.1 and 3.1.1 encode a PUBLISH in the same form.
constexpr std::size_t form_of(mqtt::Version version) { return version == mqtt::Version::v5 ? 1 : 0; }

// A message during its fan-out, with what its recipients can share.
struct Publication {
  Publication(Publisher its_publisher, const Session* its_session) : publisher(its_publisher), session(its_session) {}

  MessageView message;
  Publisher publisher;
  const Session* session;  // The publisher's, if it is on this shard.
  MessageRef stored;
  record::MessageId stored_as = 0;
  record::EntryId shared_entry = 0;  // The entry id shared by the queues that keep it only on disk.
  // These two go in the message's own record, so that they are stored atomically with it.
  mqtt::PacketId awaits_pubrel{};
  bool is_stored_will = false;
  bool must_be_kept = false;  // It is acknowledged, so it is retained even past the limits.
  bool wants_hold = false;    // A recipient has fallen behind.
  std::array<Bytes, 2> plain_packets;

  // Copies the message when the first recipient has to keep it.
  const MessageRef& keep(BlockPool& pool) {
    if (!stored) {
      stored = MessageRef(message, &pool);
    }
    return stored;
  }

  // The whole PUBLISH at QoS 0 with no flag, alias or identifier. Empty until someone encodes it.
  Bytes& plain_packet(mqtt::Version version) { return plain_packets[form_of(version)]; }
};

class Fanout : Pinned {
 public:
  Fanout(ShardContext& context, JournalWriter& journal, BodyStaging& staging, TelemetryWriter& telemetry_writer,
         Barriers& barriers, ShardChannel& channel, RetainedStore& retained, Router& router, SharedGroups& groups,
         Holds& holds, Outbound& outbound, RetainedReplay& retained_replay)
      : context_(context),
        journal_(journal),
        staging_(staging),
        telemetry_writer_(telemetry_writer),
        barriers_(barriers),
        channel_(channel),
        retained_(retained),
        router_(router),
        groups_(groups),
        holds_(holds),
        outbound_(outbound),
        retained_replay_(retained_replay) {}

  // Sets the message's time and version, and delivers it. Returns the `processed` barrier that its acknowledgement must
  // wait for.
  BarrierId publish(Publication& publication, const Route& route);
  // Equivalent to publishing each message of the burst in turn. `session` is the publisher's, if it is on this shard.
  void publish(const mqtt::Burst& burst, Publisher publisher, const Session* session, const Route& route);

  // Whether a QoS 1 or 2 message needs its own journal record, besides any that the retained store writes.
  [[nodiscard]] bool needs_record(const Route& route, bool retain) const;

  // To the route's sessions and groups on this shard.
  void fan_out(Publication& publication, const Route& route);

  void on_message(const Forwarded& forwarded, const MessageView& message, MessageRef stored = {},
                  record::BodyId staged = 0);
  void on_shard_message(ShardIndex from, msg::LargeMessage& large);

 private:
  void set_author(Publication& publication);
  [[nodiscard]] record::BodyId take_staged(const Publication& publication);
  void write_to_journal(Publication& publication, ShardSet recipients);
  void fan_out(const mqtt::Burst& burst, const Publication& model, const Route& route);
  void offer_to_groups(Publication& publication, const Route& route);
  void keep_from_scans(const Publication& publication, Session& session, const Route& route);
  void forward(ShardIndex to, Publication& publication, const Forwarded& forwarded);

  ShardContext& context_;
  JournalWriter& journal_;
  BodyStaging& staging_;
  TelemetryWriter& telemetry_writer_;
  Barriers& barriers_;
  ShardChannel& channel_;
  RetainedStore& retained_;
  Router& router_;
  SharedGroups& groups_;
  Holds& holds_;
  Outbound& outbound_;
  RetainedReplay& retained_replay_;
  Buffer author_;
  std::vector<const Target*> one_by_one_;  // The targets that cannot take the current burst whole.
};

}  // namespace ternmq::broker
