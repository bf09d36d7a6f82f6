#include "broker/delivery/queue_journal.hpp"

#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/compact_queues.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {

using mqtt::Qos;

record::OwnerId QueueJournal::owner_of(Recipient recipient) {
  if (recipient.session == nullptr) {
    return recipient.group->stored_as;
  }
  return recipient.session->is_durable ? recipient.session->stored_as : 0;
}

record::Enqueue QueueJournal::make_entry(record::OwnerId owner, record::MessageId id, const MessageView& message,
                                         Delivery& delivery) {
  const std::span<const std::uint32_t> ids = delivery.subscription_ids();
  const MessageMeta& meta = message.meta;
  delivery.is_group_entry = false;
  return {.owner = owner,
          .entry = delivery.entry,
          .message = id,
          .size = static_cast<std::uint32_t>(message.size()),
          .payload_size = static_cast<std::uint32_t>(message.payload.size()),
          .expires_at = meta.expiry_s ? journal_.stored_time_of(meta.expires_at()) : 0,
          .qos = delivery.qos,
          .retain = delivery.retain,
          .subscription_ids = {reinterpret_cast<const std::uint8_t*>(ids.data()),
                               std::min(ids.size(), record::subscription_ids_max) * sizeof(std::uint32_t)}};
}

record::MessageId QueueJournal::write_copy(const MessageView& message) {
  return journal_.write_message({.purpose = record::Purpose::copy}, message, 0);
}

// Without `queue_qos0`, a QoS 0 message goes to disk only to stay in order behind the messages there.
bool QueueJournal::stores_qos0(Recipient recipient, bool must_wait) {
  return backpressure_.backlog_of(recipient).spill != nullptr ||
         (must_wait && context_.config.server.queue_qos0 && owner_of(recipient) != 0 && journal_.accepts_writes());
}

bool QueueJournal::add(Recipient recipient, Publication& publication, Delivery& delivery, bool must_wait) {
  if (delivery.qos == Qos::at_most_once) {
    if (!stores_qos0(recipient, must_wait)) {
      return false;
    }
    if (publication.stored_as == 0 && context_.config.server.queue_qos0 && journal_.health() == StoreHealth::behind) {
      channel_.send(publication.publisher.shard, msg::FeedsSlowDisk{publication.publisher.connection}, Lane::control);
    }
  }
  const Spill* const spill = backpressure_.backlog_of(recipient).spill.get();
  const bool spills = spill != nullptr || backpressure_.belongs_on_disk(recipient);
  const record::Enqueue entry = write_entry(owner_of(recipient), publication, delivery, spill, spills);
  if (spills) {
    spill_reader_.note_spilled(recipient, entry);
  }
  return spills;
}

bool QueueJournal::add_compact(Session& session, Publication& publication, Delivery& delivery) {
  const MessageView& message = publication.message;
  const Spill::Amount amount{1, DeliveryQueue::cost(message.size()), message.payload.size()};
  if (delivery.qos == Qos::at_most_once || message.meta.expiry_s || !compact_queues_.make_room(session, amount)) {
    return false;
  }
  Spill& spill = *session.compact_queue;
  write_entry(session.stored_as, publication, delivery, &spill, true);
  spill.grow(delivery.entry, delivery.entry, amount, journal_.next_batch_seq());
  return true;
}

record::Enqueue QueueJournal::write_entry(record::OwnerId owner, Publication& publication, Delivery& delivery,
                                          const Spill* spill, bool spills) {
  if (publication.stored_as == 0) {
    publication.stored_as = write_copy(publication.message);
  }
  const bool shares_id = spill != nullptr && publication.shared_entry > spill->range.last;
  delivery.entry = shares_id ? publication.shared_entry : journal_.next_id();
  const record::Enqueue entry = make_entry(owner, publication.stored_as, publication.message, delivery);
  if (spills) {
    publication.shared_entry = entry.entry;
    journal_.append(entry);
  } else {
    journal_.write(entry);
  }
  return entry;
}

// Stores a message from a retained scan or a shared group as an entry of the session's own queue.
void QueueJournal::add_in_flight(Session& session, Delivery& delivery) {
  const MessageView message = delivery.message.view();
  const record::Dequeue groups{delivery.is_group_entry ? delivery.membership->group_stored_as : 0, delivery.entry};
  delivery.entry = journal_.next_id();
  const record::Enqueue own = make_entry(session.stored_as, write_copy(message), message, delivery);
  if (groups.owner != 0) {
    journal_.write(record::TransferFromGroup{own, groups});
  } else {
    journal_.write(own);
  }
}

void QueueJournal::note_sent(Session& session, Delivery& delivery) {
  const bool is_own = delivery.entry != 0 && !delivery.is_group_entry;
  // After a crash, its group or a new scan would send it again.
  if (!is_own && delivery.qos != Qos::exactly_once) {
    return;
  }
  if (!session.is_durable) {  // No other member may get it, whatever happens: v5 [MQTT-4.8.2-5].
    journal_.write(record::Dequeue{delivery.membership->group_stored_as, std::exchange(delivery.entry, 0)});
    delivery.is_group_entry = false;
  } else {
    if (!is_own) {
      add_in_flight(session, delivery);
    }
    journal_.write(record::Sent{session.stored_as, delivery.entry, delivery.packet_id});
  }
  // If a crash lost the packet id, the client would get the message twice.
  if (delivery.qos == Qos::exactly_once) {
    transport_.hold_output_until_commit(*session.connection);
  }
}

void QueueJournal::note_released(Session& session, const Delivery& delivery) {
  if (delivery.entry != 0) {
    journal_.write(record::Released{session.stored_as, delivery.entry});
    transport_.hold_output_until_commit(*session.connection);
  }
}

void QueueJournal::note_refused(Session& session, Delivery& delivery) {
  if (!session.is_durable) {
    finish({.session = &session}, delivery);
  } else if (delivery.entry == 0 || delivery.is_group_entry) {
    add_in_flight(session, delivery);
    members_.settle(delivery);
  } else {
    members_.settle(delivery);
    journal_.write(record::Sent{session.stored_as, delivery.entry, {}});
  }
  delivery.packet_id = {};
}

// Delays output until the removal is durable, or a crash could bring the message back after later ones were sent.
void QueueJournal::note_withdrawn(Recipient recipient, const Delivery& delivery) {
  if (delivery.entry != 0 && recipient.session != nullptr && recipient.session->connection != nullptr) {
    transport_.hold_output_until_commit(*recipient.session->connection);
  }
}

void QueueJournal::note_scanned(Session& session) {
  if (!session.is_durable) {
    return;
  }
  RingQueue<Delivery>& in_flight = session.queues->in_flight;
  for (std::size_t i = 0; i < in_flight.size(); ++i) {
    if (Delivery& delivery = in_flight[i]; delivery.entry == 0 && delivery.membership == nullptr && delivery.message) {
      add_in_flight(session, delivery);
      journal_.write(record::Sent{session.stored_as, delivery.entry, delivery.packet_id});
    }
  }
  journal_.write(record::Scanned{session.stored_as});
}

void QueueJournal::settle(Recipient recipient, Delivery& delivery) {
  members_.settle(delivery);
  if (delivery.entry != 0) {
    journal_.write(record::Dequeue{owner_of(recipient), std::exchange(delivery.entry, 0)});
  }
}

}  // namespace ternmq::broker
