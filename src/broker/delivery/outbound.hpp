// Sends a session its messages: at once if it can take them, otherwise from its queue, within its send window.
#pragma once
#include <array>
#include <span>

#include "base/pinned.hpp"
#include "broker/delivery/fanout.hpp"

namespace ternmq::broker {

class Authorizer;
class Backpressure;
class DropReporter;
class BridgeHooks;
class QueueJournal;
class RetainedReplay;
class SessionTable;
class SharedMembers;
class SpillReader;
class Transport;
struct ShardContext;

class Outbound : Pinned {
 public:
  Outbound(ShardContext& context, BridgeHooks& bridge_hooks, SessionTable& session_table, DropReporter& drops,
           Authorizer& authorizer, Transport& transport, Backpressure& backpressure, SharedMembers& members,
           QueueJournal& queue_journal, RetainedReplay& retained_replay, SpillReader& spill_reader)
      : context_(context),
        bridge_hooks_(bridge_hooks),
        session_table_(session_table),
        drops_(drops),
        authorizer_(authorizer),
        transport_(transport),
        backpressure_(backpressure),
        members_(members),
        queue_journal_(queue_journal),
        retained_replay_(retained_replay),
        spill_reader_(spill_reader) {}

  void deliver(Publication& publication, const Target& target, std::span<const std::uint32_t> subscription_ids);
  // A message from the broker to this client alone, which needs no subscription.
  void send_direct(Connection& connection, const MessageView& message);
  // False if the target needs its messages one by one. `packets` caches the burst's MQTT 3 and MQTT 5 encodings for the
  // next target.
  [[nodiscard]] bool deliver_burst(const mqtt::Burst& burst, const Target& target, std::array<Bytes, 2>& packets);
  // Whether a message would be sent now: nothing waits, and the output and the window have room.
  [[nodiscard]] bool can_start(Session& session, mqtt::Qos qos);
  // Sends a message now. It requires a call to `SessionTable::queues_of` earlier in this turn, which `can_start` makes
  // at QoS 1 and 2.
  void start(Session& session, Delivery delivery);
  // Sends what the window and the output have room for.
  void pump(Session& session);
  // On a new connection: what was in flight is sent again first.
  void resume(Session& session);

  [[nodiscard]] const mqtt::Violation* on_acknowledgement(Connection& connection, const mqtt::Acknowledgement& ack);

  // Drops queued messages that the session may no longer receive, after a takeover by another principal or a change of
  // rules. In-flight messages are checked when they are resent.
  void withdraw_forbidden(Session& session);

  // Removes from what is in flight. The predicate may move from a delivery that it removes.
  template <typename Predicate>
  static void remove_in_flight_if(Queues& queues, Predicate removes) {
    queues.in_flight.remove_if([&](Delivery& delivery) {
      const std::size_t size = delivery.message ? delivery.message.size() : 0;
      const bool removed = size != 0 && removes(delivery);
      queues.in_flight_bytes -= removed ? size : 0;
      return removed;
    });
  }

 private:
  // `refused` applies only to a bridge, whose remote broker will not take the message.
  enum class Written : std::uint8_t { sent, dropped, refused };

  void count_sent(std::size_t messages, std::size_t payload_bytes);
  void send_plain(Connection& connection, Publication& publication);
  // These require a call to `SessionTable::queues_of` earlier in this turn.
  void resend_next(Session& session);
  // If the access rules deny the delivery, also records the drop.
  [[nodiscard]] bool is_forbidden(Session& session, const Delivery& delivery);
  [[nodiscard]] Written write(Connection& connection, const Delivery& delivery, bool is_repeat);
  void keep_refused(Session& session, Delivery delivery);
  [[nodiscard]] const Delivery* next_waiting(Session& session);
  void finish(Queues& queues, Delivery& delivery);
  void remove_in_flight(Session& session, std::size_t index);

  ShardContext& context_;
  BridgeHooks& bridge_hooks_;
  SessionTable& session_table_;
  DropReporter& drops_;
  Authorizer& authorizer_;
  Transport& transport_;
  Backpressure& backpressure_;
  SharedMembers& members_;
  QueueJournal& queue_journal_;
  RetainedReplay& retained_replay_;
  SpillReader& spill_reader_;
  std::array<Buffer, 2> plain_packets_;  // The shared QoS 0 encodings of the current message or burst.
};

}  // namespace ternmq::broker
