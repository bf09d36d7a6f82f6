#include "broker/delivery/retained_replay.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

void RetainedReplay::add(Session& session, std::string_view filter, BarrierId barrier_id) {
  Queues& queues = session_table_.queues_of(session);
  if (queues.scans == nullptr) {
    queues.scans = std::make_unique<Scans>();
  }
  queues.scans->queue.push_back({std::string(filter), barrier_id, ++last_serial_});
  wait_for_backlog(session);
}

void RetainedReplay::wait_for_backlog(Session& session) {
  if (const Queues* const queues = session.queues.get(); queues != nullptr && queues->scans != nullptr) {
    queues->scans->queued_before = queues->backlog.size();
  }
}

void RetainedReplay::advance(Session& session) {
  Queues& queues = session_table_.queues_of(session);
  Scans& scans = *queues.scans;
  scans.queued_before = std::min<std::uint64_t>(scans.queued_before, queues.backlog.size());
  if (scans.awaits_page || scans.queued_before != 0) {
    return;
  }
  if (scans.queue.empty()) {
    queues.scans.reset();
    queue_journal_.note_scanned(session);
    return;
  }
  const Scans::Scan& scan = scans.queue.front();
  if (!barriers_.is_confirmed(BarrierKind::synced, scan.waits_for)) {
    return;
  }
  if (scans.owners_left.empty()) {
    scans.owners_left =
        mqtt::has_wildcard(scan.filter) ? context_.everyone : ShardSet::only(context_.shared.home_of(scan.filter));
  }
  scans.awaits_page = true;
  channel_.send(scans.owners_left.lowest(), msg::ScanRequest{session.id, scan.filter, scans.cursor});
}

void RetainedReplay::note_live(Session& session, const MessageView& message, bool is_queued) {
  Scans& scans = *session.queues->scans;
  if (!message.meta.retain || scans.queue.empty()) {
    return;
  }
  Scans::SeenLive& seen = scans.seen_live[context_.shared.hash(message.topic)];
  if (is_queued) {
    seen.version = std::max(seen.version, message.meta.version);
    seen.newest_serial = last_serial_;
  } else {
    seen.dropped_version = std::max(seen.dropped_version, message.meta.version);
  }
  // Bounds the memory: more topics have changed than the store can hold, so the client is too slow for the scan to end.
  if (scans.seen_live.size() > std::size_t{2} * context_.limits.retained_messages_max + 100'000) {
    drops_.record(DropReason::slow_subscriber, {.session = &session}, scans.queue.front().filter);
    scans.seen_live.clear();
    for (std::size_t i = 0; i < scans.queue.size(); ++i) {
      scans.queue[i].is_abandoned = true;
    }
  }
}

bool RetainedReplay::should_send(const Session& session, const MessageView& message) {
  const Scans& scans = *session.queues->scans;
  const auto found = scans.seen_live.find(context_.shared.hash(message.topic));
  const Scans::SeenLive seen = found != scans.seen_live.end() ? found->second : Scans::SeenLive{};
  const std::uint64_t version = message.meta.version;
  const bool came_live = seen.newest_serial >= scans.queue[0].serial && seen.version >= version;
  const bool will_come_live = barriers_.will_arrive_live(version) && version > seen.dropped_version;
  return !came_live && !will_come_live && authorizer_.may_receive(session.actor(), message.topic) &&
         (!context_.config.server.check_retain_source || may_author_publish(message));
}

// The broker's own messages and a bridge's pass. If the author's listener is gone or unknown, any listener's rules do.
bool RetainedReplay::may_author_publish(const MessageView& message) {
  record::Author author;
  if (Bytes encoded = message.author; !fields::read(encoded, author) || author.role >= config::role_names.size()) {
    return true;
  }
  const config::Role role{author.role};
  const auto listeners = std::span(context_.config.listeners).first(context_.listener_of_bridge(0));
  const auto is_its_port = [&](const config::Listener& it) { return it.port == author.port && !it.is_control; };
  if (author.port == 0 && author.has_certificate && role != config::Role::device) {
    return true;
  }
  const bool is_known = std::ranges::any_of(listeners, is_its_port);
  for (std::size_t index = 0; index < listeners.size(); ++index) {
    const config::Listener& listener = listeners[index];
    const bool is_candidate =
        is_known ? is_its_port(listener) : !listener.is_control && listener.protocol != config::Protocol::http;
    if (is_candidate && authorizer_.may_publish({author.identity, to_text(author.client_id.bytes),
                                                 static_cast<ListenerIndex>(index), role, author.has_certificate},
                                                message.topic)) {
      return true;
    }
  }
  return false;
}

// A page is sent ahead of the backlog. If an older value of the topic may still be in the backlog, the message is
// queued behind it instead.
void RetainedReplay::queue_retained(Session& session, Delivery delivery) {
  Queues& queues = session_table_.queues_of(session);
  Publication publication({context_.self}, nullptr);
  publication.message = delivery.message.view();
  const auto seen = queues.scans->seen_live.find(context_.shared.hash(publication.message.topic));
  if (seen == queues.scans->seen_live.end() || seen->second.version == 0 || queues.backlog.empty()) {
    queues.scans->page.push_back(std::move(delivery));
    return;
  }
  if (!session.is_durable || !queue_journal_.add({.session = &session}, publication, delivery, true)) {
    queues.backlog.push(std::move(delivery));
  }
  backpressure_.note_queued({.session = &session}, publication.message.meta.expires_at());
}

void RetainedReplay::on_shard_message(ShardIndex from, msg::ScanPage& page) {
  Session* const session = session_table_.find(page.session);
  if (session == nullptr) {
    return;
  }
  Scans& scans = *session->queues->scans;
  scans.awaits_page = false;
  const Scans::Scan& scan = scans.queue.front();
  const Subscriber* const subscriber = scan.is_abandoned ? nullptr : router_.find(*session, scan.filter);
  if (subscriber == nullptr) {
    page = {};
    scans.owners_left = {};
  }
  for (MessageRef& message : page.messages) {
    if (should_send(*session, message.view())) {
      const mqtt::Qos highest = subscriber->options.qos;
      const mqtt::Qos qos = context_.config.server.upgrade_qos ? highest : std::min(message.meta().qos, highest);
      queue_retained(*session, {.message = std::move(message),
                                .only_id = subscriber->options.identifier,
                                .qos = qos,
                                .retain = true,
                                .is_from_scan = true});
    }
  }
  scans.cursor = std::move(page.cursor);
  if (scans.cursor.empty()) {
    scans.owners_left.set(from, false);
    if (scans.owners_left.empty()) {
      scans.queue.pop_front();
    }
  }
  // A scan that finds nothing continues while the client is offline.
  if (session->connection == nullptr && scans.page.empty()) {
    advance(*session);
  }
  outbound_.pump(*session);
}

}  // namespace ternmq::broker
