// A shared subscription's group: its members and its queue.
#pragma once
#include <algorithm>
#include <list>
#include <map>
#include <string>
#include <unordered_map>

#include "broker/model/session.hpp"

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
  using Members = std::list<Member>;

  explicit Group(BlockPool* pool) : backlog(pool), for_offline_members(pool) {}

  [[nodiscard]] bool is_online() const { return !ready.empty() || !busy.empty(); }
  [[nodiscard]] bool has_waiting() const { return !returned.empty() || !backlog.empty(); }
  [[nodiscard]] std::size_t undelivered() const {
    return returned.size() + backlog.size() + for_offline_members.queue.size();
  }

  Members& list_of(const Member& member) {
    if (member.window == 0) {
      return offline;
    }
    return member.unsettled < member.window ? ready : busy;
  }

  template <typename Visit>
  void for_each_member(Visit visit) const {
    for (const Members* const members : {&ready, &busy, &offline}) {
      std::ranges::for_each(*members, visit);
    }
  }

  // Null if it has none.
  [[nodiscard]] const Member* any_member() const {
    for (const Members* const members : {&offline, &busy, &ready}) {
      if (!members->empty()) {
        return &members->front();
      }
    }
    return nullptr;
  }

  // Changes a member, and moves it to the end of the list that it then belongs to.
  template <typename Change>
  void update(Members::iterator member, Change change) {
    Members& from = list_of(*member);
    change(*member);
    Members& to = list_of(*member);
    to.splice(to.end(), from, member);
  }

  std::string_view name;  // Borrows its key in the table.
  FilterNode* node = nullptr;
  record::OwnerId stored_as = 0;  // It is stored from the time that a durable session joins.
  Members ready;                  // In round-robin order.
  Members busy;
  Members offline;
  std::uint32_t last_order = 0;
  std::vector<Delivery> returned;  // A heap with the oldest on top. These go before the backlog.
  DeliveryQueue backlog;
  // Messages that only offline members may receive, kept apart so that they block no others.
  DeliveryQueue for_offline_members;
};

}  // namespace ternmq::broker
