#include "net/link/multicast_groups.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {
constexpr Duration old_querier_life = std::chrono::seconds{260};  // RFC 3810, 9.12.
}  // namespace

void MulticastGroups::join(const Ip& group) {
  if (!has(group)) {
    groups_.push_back(group);
  }
}

bool MulticastGroups::has(const Ip& group) const { return std::ranges::find(groups_, group) != groups_.end(); }

// The delay keeps the link's machines from all answering at once.
void MulticastGroups::receive(const GroupQuery& query) {
  if (query.is_old) {
    speaks_old_until_ = context_.now + old_querier_life;
  }
  if (query.group == Ip{} || has(query.group)) {
    answer_at_ = std::min(answer_at_, context_.now + Duration{query.response_delay_max} / 256 *
                                                         static_cast<int>(context_.random() % 256));
  }
}

void MulticastGroups::advance() {
  if (answer_at_ <= context_.now) {
    answer_at_ = never;
    report(link_.addresses().v6.link_local, Report::still_member);
  }
}

void MulticastGroups::report(const Ip& source, Report kind) {
  for (const Ip& group : groups_) {
    link_.send_control(
        write_group_report(source, group, context_.now < speaks_old_until_ ? Report::old_version : kind));
  }
}

}  // namespace ternmq::net
