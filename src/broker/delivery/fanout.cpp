#include "broker/delivery/fanout.hpp"

#include <algorithm>

#include "base/prefetch.hpp"
#include "broker/delivery/holds.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/retained_replay.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/body_staging.hpp"
#include "broker/store/telemetry_writer.hpp"

namespace ternmq::broker {
namespace {

// From this many targets on, their sessions do not fit the CPU's cache, so they are prefetched.
constexpr std::size_t wide_route_targets = 256;

// Prefetches in stages: each pointer is read a few recipients after the object that holds it was prefetched.
[[gnu::always_inline]] inline void prefetch_recipients(std::span<const Target> coming) {
  constexpr std::size_t step = 4;
  if (coming.size() > 3 * step) {
    prefetch(coming[3 * step].session);
    prefetch(coming[2 * step].session->connection);
    prefetch(coming[2 * step].session->compact_queue.get());
    prefetch(coming[2 * step].session->queues.get());
    if (const Queues* const queues = coming[step].session->queues.get()) {
      prefetch(queues->backlog.spill.get());
    }
  }
}

}  // namespace

BarrierId Fanout::publish(Publication& publication, const Route& route) {
  MessageMeta& meta = publication.message.meta;
  meta.published_at = context_.now.run;
  ShardSet recipients = route.other_shards;
  ShardIndex owner = context_.self;
  if (meta.retain) {
    meta.version = barriers_.next_retained_version();
    owner = context_.shared.home_of(publication.message.topic);
    recipients.set(owner, owner != context_.self);
    set_author(publication);
  }
  const bool is_promised = meta.qos != mqtt::Qos::at_most_once || publication.is_stored_will;
  if (is_promised && needs_record(route, meta.retain)) {
    write_to_journal(publication, recipients);
  }
  if (route.is_logged) {
    telemetry_writer_.add(publication.message);
  }
  if (meta.retain && owner == context_.self) {
    retained_.store(publication.keep(context_.pool), publication.stored_as, publication.must_be_kept,
                    take_staged(publication));
  }
  recipients.for_each([&](ShardIndex shard) {
    forward(shard, publication,
            {.publisher = publication.publisher,
             .to_deliver = route.other_shards.has(shard),
             .to_retain = shard == owner,
             .stored_as = publication.stored_as,
             .must_be_kept = publication.must_be_kept});
  });
  fan_out(publication, route);
  return owner == context_.self ? 0 : barriers_.expect(BarrierKind::processed, ShardSet::only(owner));
}

bool Fanout::needs_record(const Route& route, bool retain) const {
  return route.is_durable || (retain && journal_.is_on() && context_.shared.home_of(route.topic) != context_.self);
}

void Fanout::set_author(Publication& publication) {
  if (publication.session != nullptr && (journal_.is_on() || context_.config.server.check_retain_source)) {
    const Actor actor = publication.session->actor();
    const std::uint32_t port =
        context_.is_bridge_listener(actor.listener) ? 0 : context_.config.listeners[actor.listener].port;
    const record::Author author{static_cast<std::uint16_t>(port),
                                static_cast<std::uint8_t>(actor.role),
                                actor.has_certificate,
                                actor.identity,
                                {to_bytes(actor.client_id)}};
    publication.message.author = author.encode(author_);
  }
}

record::BodyId Fanout::take_staged(const Publication& publication) {
  const bool may_have = publication.message.payload.size() > BodyStaging::payload_bytes_min;
  return may_have ? staging_.take_copy(publication.publisher.connection) : 0;
}

// The acknowledgement waits only for this record: after a power cut, recovery repeats the fan-out from it.
void Fanout::write_to_journal(Publication& publication, ShardSet recipients) {
  const record::Message head{
      .publisher = publication.session != nullptr ? publication.session->stored_as : 0,
      .packet_id = publication.awaits_pubrel,
      .purpose = publication.is_stored_will ? record::Purpose::will : record::Purpose::publication};
  publication.stored_as = journal_.write_message(
      head, publication.message, barriers_.expect(BarrierKind::processed, recipients), take_staged(publication));
}

void Fanout::publish(const mqtt::Burst& burst, Publisher publisher, const Session* session, const Route& route) {
  Publication model(publisher, session);
  model.message = {.topic = burst.topic, .payload = burst.packets, .meta = {.published_at = context_.now.run}};
  route.other_shards.for_each([&](ShardIndex shard) {
    channel_.send_small_message(
        shard, {.publisher = publisher, .to_deliver = true, .burst = burst.version, .burst_count = burst.count},
        model.message);
  });
  if (route.is_logged) {
    burst.for_each_payload([&](Bytes payload) { telemetry_writer_.add({.topic = burst.topic, .payload = payload}); });
  }
  fan_out(burst, model, route);
}

void Fanout::forward(ShardIndex to, Publication& publication, const Forwarded& forwarded) {
  if (publication.message.is_large()) {
    channel_.send(to, msg::LargeMessage{forwarded, publication.keep(context_.pool).for_another_shard(),
                                        forwarded.to_retain ? take_staged(publication) : 0});
  } else {
    channel_.send_small_message(to, forwarded, publication.message);
  }
}

void Fanout::fan_out(Publication& publication, const Route& route) {
  const bool prefetches = route.targets.size() >= wide_route_targets;
  for (const Target& target : route.targets) {
    if (prefetches) [[unlikely]] {
      prefetch_recipients({&target, &route.targets.back()});
    }
    if (target.takes_from(publication.session)) {
      outbound_.deliver(publication, target, route.ids_of(target));
    } else if (publication.message.meta.retain && target.session == publication.session) {
      keep_from_scans(publication, *target.session, route);
    }
  }
  offer_to_groups(publication, route);
}

// The last step of a fan-out, so it also requests a hold if one is wanted.
void Fanout::offer_to_groups(Publication& publication, const Route& route) {
  for (Group* const group : route.groups) {
    groups_.offer(*group, publication);
  }
  if (publication.wants_hold) [[unlikely]] {
    holds_.request(publication, route);
  }
}

// What No Local withholds must not come back through a scan that is still under way.
void Fanout::keep_from_scans(const Publication& publication, Session& session, const Route& route) {
  const auto will_arrive_live = [&](const Target& it) { return it.session == &session && it.takes_from(&session); };
  if (session.queues != nullptr && session.queues->scans != nullptr &&
      std::ranges::none_of(route.targets, will_arrive_live)) {
    retained_replay_.note_live(session, publication.message, true);
  }
}

// A target that keeps up gets all the packets in one copy. The others get the messages one by one.
void Fanout::fan_out(const mqtt::Burst& burst, const Publication& model, const Route& route) {
  one_by_one_.clear();
  std::array<Bytes, 2> packets{};
  for (const Target& target : route.targets) {
    if (target.takes_from(model.session) && !outbound_.deliver_burst(burst, target, packets)) {
      one_by_one_.push_back(&target);
    }
  }
  if (one_by_one_.empty() && route.groups.empty()) [[likely]] {
    return;
  }
  burst.for_each_payload([&](Bytes payload) {
    Publication publication(model.publisher, model.session);
    publication.message = model.message;
    publication.message.payload = payload;
    for (const Target* const target : one_by_one_) {
      outbound_.deliver(publication, *target, route.ids_of(*target));
    }
    offer_to_groups(publication, route);
  });
}

void Fanout::on_message(const Forwarded& forwarded, const MessageView& message, MessageRef stored,
                        record::BodyId staged) {
  Publication publication(forwarded.publisher, nullptr);
  publication.message = message;
  publication.stored = std::move(stored);
  publication.stored_as = forwarded.stored_as;
  if (forwarded.to_retain) {
    retained_.store(publication.keep(context_.pool), publication.stored_as, forwarded.must_be_kept, staged);
  }
  if (forwarded.to_deliver) {
    const auto route = router_.route(message.topic);
    TERNMQ_ASSERT(route.has_value());  // The publisher's shard checked the name.
    if (forwarded.burst) {
      fan_out({message.payload, message.topic, *forwarded.burst, forwarded.burst_count}, publication, **route);
    } else {
      fan_out(publication, **route);
    }
  }
}

void Fanout::on_shard_message(ShardIndex /*from*/, msg::LargeMessage& large) {
  const MessageView message = large.message.view();
  on_message(large.forwarded, message, std::move(large.message), large.staged);
}

}  // namespace ternmq::broker
