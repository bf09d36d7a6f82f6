#include "broker/delivery/shared_groups.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

std::uint64_t member_slot_key(ShardIndex shard, MembershipId membership) {
  return std::uint64_t{shard} << 32 | membership.slot;
}

bool is_younger(const Delivery& a, const Delivery& b) {
  return static_cast<std::int32_t>(a.group_order - b.group_order) > 0;
}

void put_back(Group& group, Delivery delivery) {
  group.returned.push_back(std::move(delivery));
  std::ranges::push_heap(group.returned, is_younger);
}

Delivery take_oldest(Group& group) {
  if (group.returned.empty()) {
    return group.backlog.pop();
  }
  std::ranges::pop_heap(group.returned, is_younger);
  Delivery oldest = std::move(group.returned.back());
  group.returned.pop_back();
  return oldest;
}

}  // namespace

void SharedGroups::offer(Group& group, Publication& publication) {
  if (bypass_queue(group, publication)) {
    return;
  }
  const MessageMeta& meta = publication.message.meta;
  // A publish that no member may receive is not refused when the queue is full, so drop it here, or the queue would
  // grow past its share.
  if (Refusals::is_announced(group.backlog) && !has_reader(group, publication.message.topic)) [[unlikely]] {
    drops_.record(DropReason::receive_denied, {.group = &group}, publication.message.topic);
    return;
  }
  if (!backpressure_.admits({.group = &group}, publication, meta.qos)) {
    return;
  }
  Delivery delivery{.qos = meta.qos};
  if (group.stored_as == 0 || !queue_journal_.add({.group = &group}, publication, delivery, group.ready.empty())) {
    delivery.message = publication.keep(context_.pool);
    delivery.group_order = ++group.last_order;
    group.backlog.push(std::move(delivery));
  }
  if (group.backlog.size() == 1) {  // If others were waiting, no member has room.
    dispatch(group);
  }
  if (!group.backlog.empty()) {
    backpressure_.note_queued({.group = &group}, meta.expires_at());
  }
}

// Sends a message that needs no record straight to the next member, if that is on this shard and keeps up.
bool SharedGroups::bypass_queue(Group& group, Publication& publication) {
  const auto member = group.ready.begin();
  if (member == group.ready.end() || member->shard != context_.self || group.has_waiting() ||
      (group.stored_as != 0 && publication.message.meta.qos != mqtt::Qos::at_most_once)) {
    return false;
  }
  const std::optional<mqtt::Qos> qos = members_.qos_if_ready(member->membership, publication.message);
  if (qos) {
    group.update(member, [&](Group::Member& it) { it.unsettled += qos != mqtt::Qos::at_most_once ? 1U : 0U; });
    members_.send_now(member->membership, *qos, publication, ++group.last_order);
  }
  return qos.has_value();
}

bool SharedGroups::settle_at_once(MembershipId membership) {
  const auto found = member_slots_.find(member_slot_key(context_.self, membership));
  if (found == member_slots_.end() || found->second.group->has_waiting()) {
    return false;
  }
  found->second.group->update(found->second.member, [](Group::Member& member) { --member.unsettled; });
  return true;
}

bool SharedGroups::has_reader(const Group& group, std::string_view topic) {
  bool has = false;
  group.for_each_member(
      [&](const Group::Member& it) { has = has || authorizer_.may_receive(it.principal.as(it.client_id), topic); });
  return has;
}

void SharedGroups::overrun(Group& group) {
  record_undelivered(group);
  group.returned.clear();
  for (DeliveryQueue* const backlog : {&group.backlog, &group.for_offline_members}) {
    backlog->remove_if([](const Delivery& /*delivery*/) { return true; });
  }
  group.for_each_member([&](const Group::Member& it) { channel_.send(it.shard, msg::GroupOverrun{it.membership}); });
  backpressure_.relax({.group = &group});
}

void SharedGroups::dispatch(Group& group) {
  while (!group.ready.empty() && !(group.returned.empty() && group.backlog.queue.empty()) && dispatch_oldest(group)) {
  }
  if (group.backlog.spill != nullptr && group.is_online() && !shares_.keeps_too_much_for_offline(group)) {
    spill_reader_.refill({.group = &group});
  }
  backpressure_.relax({.group = &group});
}

// False if the message must wait for room.
bool SharedGroups::dispatch_oldest(Group& group) {
  const Delivery& oldest = group.returned.empty() ? group.backlog.queue.front() : group.returned.front();
  const std::string_view topic = oldest.message.view().topic;
  const auto may_receive = [&](const Group::Member& it) {
    return authorizer_.may_receive(it.principal.as(it.client_id), topic);
  };
  const auto chosen = std::ranges::find_if(group.ready, may_receive);
  if (chosen == group.ready.end() && std::ranges::any_of(group.busy, may_receive)) {
    return false;
  }
  Delivery delivery = take_oldest(group);
  if (chosen != group.ready.end()) {
    group.update(chosen, [](Group::Member& member) { ++member.unsettled; });
    const bool is_here = chosen->shard == context_.self;
    msg::GroupDelivery offer{chosen->membership,
                             is_here ? std::move(delivery.message) : delivery.message.for_another_shard(),
                             delivery.group_order,
                             {group.stored_as, delivery.entry}};
    if (is_here) {  // Not through the ring, where a message that bypasses the queue could overtake it.
      members_.on_shard_message(context_.self, offer);
    } else {
      channel_.send(chosen->shard, std::move(offer));
    }
  } else if (const bool is_denied = std::ranges::none_of(group.offline, may_receive);
             is_denied || backpressure_.is_full(group.for_offline_members.amount())) {
    drops_.record(is_denied ? DropReason::receive_denied : DropReason::queue_full, {.group = &group}, topic);
    queue_journal_.finish({.group = &group}, delivery);
  } else {
    group.for_offline_members.push(std::move(delivery));
  }
  return true;
}

Group& SharedGroups::find_or_add(const std::string& name) {
  const auto [place, is_new] = groups_.try_emplace(name, &context_.pool);
  Group& group = place->second;
  if (is_new) {
    group.name = place->first;
    group.node = &router_.add(group, mqtt::split_shared(name).value_or(mqtt::SharedFilter{}).filter);
    // Delay SUBACK until every shard has the new group's filter.
    barriers_.expect(BarrierKind::processed, context_.others);
  }
  return group;
}

Group* SharedGroups::restore(const record::Group& stored) {
  Group& group = find_or_add(std::string(stored.name));
  if (group.stored_as != 0) {
    return nullptr;
  }
  group.stored_as = stored.owner;
  router_.note_durable(group);
  return &group;
}

void SharedGroups::end_those_without_members() {
  for (auto next = groups_.begin(); next != groups_.end();) {
    end_if_without_members((next++)->second);
  }
}

void SharedGroups::end_if_without_members(Group& group) {
  if (group.is_online() || !group.offline.empty()) {
    return;
  }
  record_undelivered(group);
  if (group.stored_as != 0) {
    journal_.write(record::End{group.stored_as});
  }
  backpressure_.forget({.group = &group});
  router_.remove(group, *group.node);
  groups_.erase(groups_.find(group.name));
}

void SharedGroups::on_shard_message(ShardIndex from, msg::GroupJoin& join) {
  Group& group = find_or_add(join.details->name);
  if (join.details->is_durable && group.stored_as == 0) {
    group.stored_as = journal_.next_id();
    journal_.write(record::Group{group.stored_as, group.name});
    router_.note_durable(group);
    barriers_.expect(BarrierKind::processed, context_.others);
  }
  const auto [member_slot, is_new] =
      member_slots_.try_emplace(member_slot_key(from, join.membership), MemberSlot{&group});
  if (is_new) {
    member_slot->second.member =
        group.offline.insert(group.offline.end(), {.shard = from, .membership = join.membership});
  }
  group.update(member_slot->second.member, [&](Group::Member& member) {
    member.principal = std::move(join.details->principal);
    member.client_id = std::move(join.details->client_id);
    member.window = join.window;
  });
  while (join.window != 0 && !group.for_offline_members.queue.empty()) {
    put_back(group, group.for_offline_members.pop());
  }
  refusals_.renew({.group = &group});
  dispatch(group);
}

void SharedGroups::on_shard_message(ShardIndex from, const msg::GroupLeave& leave) {
  channel_.send(from, msg::GroupLeft{leave.membership});
  const auto [group, member] = member_slots_.extract(member_slot_key(from, leave.membership)).mapped();
  group->list_of(*member).erase(member);
  refusals_.renew({.group = group});
  dispatch(*group);
  end_if_without_members(*group);
}

void SharedGroups::on_shard_message(ShardIndex from, msg::GroupSettled& settled) {
  Group* group = nullptr;
  if (const auto member_slot = member_slots_.find(member_slot_key(from, settled.membership));
      member_slot != member_slots_.end()) {
    group = member_slot->second.group;
    group->update(member_slot->second.member, [](Group::Member& member) { --member.unsettled; });
  } else if (const auto named = groups_.find(settled.name); named != groups_.end()) {
    group = &named->second;
  }
  if (group == nullptr) {
    if (settled.returned) {
      drops_.record(DropReason::session_ended, {}, settled.returned.view().topic);
    }
    return;
  }
  if (settled.returned) {
    put_back(*group, {.message = std::move(settled.returned), .entry = settled.entry, .group_order = settled.order});
  }
  dispatch(*group);
}

void SharedGroups::record_undelivered(Group& group) {
  if (group.undelivered() != 0) {
    drops_.record(DropReason::session_ended, {.group = &group}, {}, group.undelivered());
  }
}

void SharedGroups::record_undelivered() {
  for (auto& [name, group] : groups_) {
    if (group.stored_as == 0) {
      record_undelivered(group);
    }
  }
}

}  // namespace ternmq::broker
