#include "broker/groups.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

std::uint64_t seat_key(ShardIndex shard, MembershipId membership) {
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

void Groups::offer(Group& group, Publication& publication) {
  const MessageFacts& facts = publication.message.facts;
  if (!core_.pressure.admits({.group = &group}, publication, facts.qos)) {
    return;
  }
  group.backlog.push({.message = publication.keep(core_.pool), .group_order = ++group.last_order});
  if (group.backlog.queue.size() == 1) {  // Otherwise no member had room, and none has made any since.
    dispatch(group);
  }
  if (!group.backlog.queue.empty()) {
    core_.pressure.note_queued({.group = &group}, facts);
  }
}

void Groups::dispatch(Group& group) {
  while (!group.ready.empty() && !(group.returned.empty() && group.backlog.queue.empty()) && dispatch_oldest(group)) {
  }
  core_.pressure.relax({.group = &group});
}

// False if the message must wait for room.
bool Groups::dispatch_oldest(Group& group) {
  const Delivery& oldest = group.returned.empty() ? group.backlog.queue.front() : group.returned.front();
  const std::string_view topic = oldest.message.view().topic;
  const auto may_receive = [&](const Group::Member& it) {
    return core_.access.may_receive(it.principal.as(it.client_id), topic);
  };
  const auto chosen = std::ranges::find_if(group.ready, may_receive);
  if (chosen == group.ready.end() && std::ranges::any_of(group.busy, may_receive)) {
    return false;
  }
  Delivery delivery = take_oldest(group);
  if (chosen != group.ready.end()) {
    group.update(chosen, [](Group::Member& member) { ++member.unsettled; });
    core_.post.send(chosen->shard, letter::GroupDelivery{chosen->membership, delivery.message.for_another_shard(),
                                                         delivery.group_order});
  } else if (std::ranges::none_of(group.offline, may_receive)) {
    core_.drops.record(DropReason::receive_denied, {.group = &group}, topic);
  } else if (core_.pressure.is_full(group.parked)) {
    core_.drops.record(DropReason::queue_full, {.group = &group}, topic);
  } else {
    group.parked.push(std::move(delivery));
  }
  return true;
}

Group& Groups::find_or_add(const std::string& name) {
  const auto [place, is_new] = groups_.try_emplace(name, &core_.pool);
  Group& group = place->second;
  if (is_new) {
    group.name = place->first;
    group.node = &core_.router.add(group, mqtt::split_shared(name).value_or(mqtt::SharedFilter{}).filter);
    // The member's SUBACK waits for this shard's receipt, and that for these.
    core_.receipts.expect(ReceiptKind::stored, core_.others);
  }
  return group;
}

void Groups::on_letter(ShardIndex from, letter::GroupJoin& join) {
  Group& group = find_or_add(join.details->name);
  const auto [seat, is_new] = seats_.try_emplace(seat_key(from, join.membership), Seat{&group});
  if (is_new) {
    seat->second.member = group.offline.insert(group.offline.end(), {.shard = from, .membership = join.membership});
  }
  group.update(seat->second.member, [&](Group::Member& member) {
    member.principal = std::move(join.details->principal);
    member.client_id = std::move(join.details->client_id);
    member.window = join.window;
  });
  while (join.window != 0 && !group.parked.queue.empty()) {
    put_back(group, group.parked.pop());
  }
  dispatch(group);
}

void Groups::on_letter(ShardIndex from, const letter::GroupLeave& leave) {
  core_.post.send(from, letter::GroupLeft{leave.membership});
  const auto [group, member] = seats_.extract(seat_key(from, leave.membership)).mapped();
  group->list_of(*member).erase(member);
  dispatch(*group);
  if (!group->is_online() && group->offline.empty()) {
    record_undelivered(*group);
    core_.pressure.forget({.group = group});
    core_.router.remove(*group, *group->node);
    groups_.erase(groups_.find(group->name));
  }
}

void Groups::on_letter(ShardIndex from, letter::GroupSettled& settled) {
  Group* group = nullptr;
  if (const auto seat = seats_.find(seat_key(from, settled.membership)); seat != seats_.end()) {
    group = seat->second.group;
    group->update(seat->second.member, [](Group::Member& member) { --member.unsettled; });
  } else if (const auto named = groups_.find(settled.name); named != groups_.end()) {
    group = &named->second;
  }
  if (group == nullptr) {
    if (settled.returned) {
      core_.drops.record(DropReason::session_ended, {}, settled.returned.view().topic);
    }
    return;
  }
  if (settled.returned) {
    put_back(*group, {.message = std::move(settled.returned), .group_order = settled.order});
  }
  dispatch(*group);
}

void Groups::record_undelivered(Group& group) {
  if (group.undelivered() != 0) {
    core_.drops.record(DropReason::session_ended, {.group = &group}, {}, group.undelivered());
  }
}

void Groups::record_undelivered() {
  for (auto& [name, group] : groups_) {
    record_undelivered(group);
  }
}

}  // namespace ternmq::broker
