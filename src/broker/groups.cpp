#include "broker/groups.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

std::uint64_t seat_key(ShardIndex shard, MembershipId membership) {
  return std::uint64_t{shard} << 32 | membership.slot;
}

void set_window(Group& group, Group::Member& member, std::uint32_t window) {
  group.members_online -= member.window != 0 ? 1 : 0;
  member.window = window;
  group.members_online += member.window != 0 ? 1 : 0;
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
  while (group.members_online != 0 && !group.backlog.queue.empty() && dispatch_first(group)) {
  }
  core_.pressure.relax({.group = &group});
}

// False if the message must wait for room.
bool Groups::dispatch_first(Group& group) {
  const std::string_view topic = group.backlog.queue.front().message.view().topic;
  const auto may_receive = [&](const Group::Member& it) {
    return core_.access.may_receive({it.principal, it.client_id}, topic);
  };
  for (std::size_t tried = 0; tried < group.members.size(); ++tried) {
    group.next_member = (group.next_member + 1) % group.members.size();
    Group::Member& member = group.members[group.next_member];
    if (member.unsettled < member.window && may_receive(member)) {
      ++member.unsettled;
      const Delivery delivery = group.backlog.pop();
      core_.post.send(member.shard, letter::GroupDelivery{member.membership, delivery.message.for_another_shard(),
                                                          delivery.group_order});
      return true;
    }
  }
  if (std::ranges::any_of(group.members, [&](const Group::Member& it) { return it.window != 0 && may_receive(it); })) {
    return false;
  }
  // Waiting for an offline member that may have it would block the queue for those who are here.
  core_.drops.record(DropReason::receive_denied, {.group = &group}, topic);
  group.backlog.pop();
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
  const auto [seat, is_new] = seats_.try_emplace(seat_key(from, join.membership), Seat{&group, group.members.size()});
  if (is_new) {
    group.members.push_back({.shard = from, .membership = join.membership});
  }
  Group::Member& member = group.members[seat->second.index];
  member.principal = std::move(join.details->principal);
  member.client_id = std::move(join.details->client_id);
  set_window(group, member, join.window);
  dispatch(group);
}

void Groups::on_letter(ShardIndex from, const letter::GroupLeave& leave) {
  core_.post.send(from, letter::GroupLeft{leave.membership});
  const auto [group, index] = seats_.extract(seat_key(from, leave.membership)).mapped();
  std::vector<Group::Member>& members = group->members;
  set_window(*group, members[index], 0);
  if (index + 1 != members.size()) {
    members[index] = std::move(members.back());
    seats_.find(seat_key(members[index].shard, members[index].membership))->second.index = index;
  }
  members.pop_back();
  dispatch(*group);
  if (members.empty()) {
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
    --group->members[seat->second.index].unsettled;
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
    const RingQueue<Delivery>& queue = group->backlog.queue;
    std::size_t place = 0;
    while (place < queue.size() && static_cast<std::int32_t>(queue[place].group_order - settled.order) < 0) {
      ++place;
    }
    core_.pressure.note_queued({.group = group}, settled.returned.facts());
    group->backlog.insert(place, {.message = std::move(settled.returned), .group_order = settled.order});
  }
  dispatch(*group);
}

void Groups::record_undelivered(Group& group) {
  if (!group.backlog.queue.empty()) {
    core_.drops.record(DropReason::session_ended, {.group = &group}, {}, group.backlog.queue.size());
  }
}

void Groups::record_undelivered() {
  for (auto& [name, group] : groups_) {
    record_undelivered(group);
  }
}

}  // namespace ternmq::broker
