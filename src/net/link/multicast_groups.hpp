// MLD: tells switches which multicast groups we listen to, so that they forward neighbour solicitations to us.
#pragma once
#include <vector>

#include "net/link/link.hpp"

namespace ternmq::net {

class MulticastGroups : Pinned {
 public:
  MulticastGroups(Context& context, Link& link) : context_(context), link_(link) {}

  // A group is never left: an address from a router's prefix shares its group with the link-local one.
  void join(const Ip& group);
  [[nodiscard]] bool has(const Ip& group) const;
  void announce(const Ip& source) { report(source, Report::has_joined); }
  void receive(const GroupQuery& query);
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return answer_at_; }

 private:
  void report(const Ip& source, Report kind);

  Context& context_;
  Link& link_;
  std::vector<Ip> groups_;
  RunTime answer_at_ = never;
  RunTime speaks_old_until_ = RunTime::min();
};

}  // namespace ternmq::net
