// Asks the name servers, in turn, for one name's A or AAAA records.
#pragma once
#include <span>

#include "net/link/link.hpp"
#include "net/wire/dns_wire.hpp"

namespace ternmq::net {

class Resolver {
 public:
  static constexpr std::size_t addresses_max = 8;
  static constexpr int aliases_max = 8;

  Resolver(Context& context, Link& link, DnsQuestion question)
      : context_(&context), link_(&link), question_(std::move(question)) {}

  // It waits while it has no server that can be reached.
  void advance(std::span<const Ip> servers);
  [[nodiscard]] RunTime next_deadline() const { return ask_at_; }
  [[nodiscard]] bool awaits(const Flow& flow) const;
  // False unless it answers what was asked on this flow.
  [[nodiscard]] bool receive(const Flow& flow, const DnsReply& reply);
  void on_unreachable(const Flow& flow);

  [[nodiscard]] bool is_done() const { return is_done_; }
  [[nodiscard]] const std::vector<Ip>& addresses() const { return addresses_; }
  // Why there are no addresses so far. Empty if the name has no record of this type.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  struct Asked {
    Flow flow;
    std::uint16_t id = 0;
  };

  void ask(const Ip& server, Duration timeout);
  void pass_over(const Flow& flow, std::string_view why);
  void read_records(const std::vector<DnsReply::Record>& records);
  void finish(std::string_view problem);

  Context* context_;
  Link* link_;
  DnsQuestion question_;
  std::vector<Asked> asked_;  // A late answer still counts.
  std::vector<Ip> addresses_;
  std::string problem_;
  RunTime ask_at_;
  std::size_t tries_ = 0;
  int aliases_ = 0;
  bool is_done_ = false;
};

}  // namespace ternmq::net
