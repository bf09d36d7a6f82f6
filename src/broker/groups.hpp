// The shared groups whose home is this shard. Each has one queue, and hands messages to members that have room.
#pragma once
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "broker/dispatcher.hpp"

namespace ternmq::broker {

struct Group {
  struct Member {
    ShardIndex shard = 0;
    MembershipId membership;
    Principal principal;
    std::string client_id;
    std::uint32_t window = 0;  // 0 while it is offline.
    std::uint32_t unsettled = 0;
  };

  explicit Group(BlockPool* pool) : backlog(pool) {}

  std::string_view name;  // Borrows its key in the table.
  FilterNode* node = nullptr;
  std::vector<Member> members;
  std::size_t members_online = 0;
  std::size_t next_member = 0;
  std::uint32_t last_order = 0;
  Backlog backlog;
};

class Groups : public Part {
 public:
  using Part::Part;

  void offer(Group& group, Publication& publication);

  void on_letter(ShardIndex from, letter::GroupJoin& join);
  void on_letter(ShardIndex from, const letter::GroupLeave& leave);
  void on_letter(ShardIndex from, letter::GroupSettled& settled);

  // Counts what the end of the process loses.
  void record_undelivered();

 private:
  struct Seat {
    Group* group;
    std::size_t index;
  };

  Group& find_or_add(const std::string& name);
  void record_undelivered(Group& group);
  void dispatch(Group& group);
  [[nodiscard]] bool dispatch_first(Group& group);

  std::map<std::string, Group, std::less<>> groups_;
  std::unordered_map<std::uint64_t, Seat> seats_;  // By the member's shard and slot.
};

}  // namespace ternmq::broker
