// The shared groups whose home is this shard. Each has one queue, and hands messages to members that have room.
#pragma once
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/pinned.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/model/group.hpp"

namespace ternmq::broker {

class Authorizer;
class Backpressure;
class Barriers;
class DropReporter;
class JournalWriter;
class QueueJournal;
class QueueShares;
class Refusals;
class Router;
class ShardChannel;
class SharedMembers;
class SpillReader;
struct ShardContext;

[[nodiscard]] inline bool is_online(Recipient recipient) {
  return recipient.session != nullptr ? recipient.session->connection != nullptr : recipient.group->is_online();
}

class SharedGroups : Pinned {
 public:
  SharedGroups(ShardContext& context, JournalWriter& journal, DropReporter& drops, Barriers& barriers,
               ShardChannel& channel, Authorizer& authorizer, Router& router, Backpressure& backpressure,
               QueueJournal& queue_journal, Refusals& refusals, QueueShares& shares, SharedMembers& members,
               SpillReader& spill_reader)
      : context_(context),
        journal_(journal),
        drops_(drops),
        barriers_(barriers),
        channel_(channel),
        authorizer_(authorizer),
        router_(router),
        backpressure_(backpressure),
        queue_journal_(queue_journal),
        refusals_(refusals),
        shares_(shares),
        members_(members),
        spill_reader_(spill_reader) {}

  void offer(Group& group, Publication& publication);
  void dispatch(Group& group);
  // Frees a place in the window of a member on this shard. False if messages wait for that place: they are dispatched
  // on a `GroupSettled`, since the caller may be in the middle of the member's queue.
  [[nodiscard]] bool settle_at_once(MembershipId membership);
  // For a queue that is not stored and has outgrown its share: it is emptied, and the members' sessions end.
  void overrun(Group& group);

  // Null if the group was already restored.
  Group* restore(const record::Group& stored);
  void end_those_without_members();

  void on_shard_message(ShardIndex from, msg::GroupJoin& join);
  void on_shard_message(ShardIndex from, const msg::GroupLeave& leave);
  void on_shard_message(ShardIndex from, msg::GroupSettled& settled);

  // At shutdown: counts the messages of unstored groups as dropped.
  void record_undelivered();

 private:
  struct MemberSlot {
    Group* group;
    Group::Members::iterator member;
  };

  Group& find_or_add(const std::string& name);
  void record_undelivered(Group& group);
  void end_if_without_members(Group& group);
  [[nodiscard]] bool has_reader(const Group& group, std::string_view topic);
  [[nodiscard]] bool bypass_queue(Group& group, Publication& publication);
  [[nodiscard]] bool dispatch_oldest(Group& group);

  ShardContext& context_;
  JournalWriter& journal_;
  DropReporter& drops_;
  Barriers& barriers_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  Router& router_;
  Backpressure& backpressure_;
  QueueJournal& queue_journal_;
  Refusals& refusals_;
  QueueShares& shares_;
  SharedMembers& members_;
  SpillReader& spill_reader_;
  std::map<std::string, Group, std::less<>> groups_;
  std::unordered_map<std::uint64_t, MemberSlot> member_slots_;  // By the member's shard and slot.
};

}  // namespace ternmq::broker
