#include "net/host/resolver.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

using std::chrono::seconds;

// The timeout for each server, in each round.
constexpr std::array query_timeouts{seconds{1}, seconds{2}, seconds{2}};

}  // namespace

void Resolver::advance(std::span<const Ip> servers) {
  if (is_done_ || (ask_at_ != never && ask_at_ > context_->now)) {
    return;
  }
  if (servers.empty()) {
    problem_ = "no name server is known or can be reached: set dns under [network], which only a TOML file has";
    ask_at_ = never;
    return;
  }
  if (tries_ == 0 || ask_at_ == never) {
    problem_ = "no name server answered";
  }
  const std::size_t round = tries_ / servers.size();
  if (round >= query_timeouts.size()) {
    finish(problem_);
    return;
  }
  ask(servers[tries_++ % servers.size()], query_timeouts[round]);
}

// RFC 5452, 9.2: a forger must guess both the port and the id.
void Resolver::ask(const Ip& server, Duration timeout) {
  ask_at_ = context_->now + timeout;
  const auto flow = context_->draw_flow(server, dns_port, [&](const Flow& it) { return !awaits(it); });
  if (flow) {
    asked_.push_back({*flow, static_cast<std::uint16_t>(context_->random())});
    link_->send_udp({link_->source_for(server), server, Protocol::udp},
                    {flow->local_port, dns_port, write_dns(asked_.back().id, question_)});
  }
}

bool Resolver::awaits(const Flow& flow) const { return std::ranges::find(asked_, flow, &Asked::flow) != asked_.end(); }

bool Resolver::receive(const Flow& flow, const DnsReply& reply) {
  const auto asked = std::ranges::find(asked_, flow, &Asked::flow);
  if (asked == asked_.end() || asked->id != reply.id || (reply.question && *reply.question != question_)) {
    return false;
  }
  switch (reply.verdict) {
    case DnsReply::Verdict::answered:
      read_records(reply.records);
      break;
    case DnsReply::Verdict::no_such_name:
      finish("the name does not exist");
      break;
    case DnsReply::Verdict::truncated:
      pass_over(flow, "has an answer that is too long for UDP: use an address, or a name with fewer records");
      break;
    case DnsReply::Verdict::declined:
      pass_over(flow, "failed or refused the query");
      break;
  }
  return true;
}

void Resolver::on_unreachable(const Flow& flow) { pass_over(flow, "cannot be reached"); }

void Resolver::pass_over(const Flow& flow, std::string_view why) {
  problem_ = fmt::format("the name server {} {}", describe(flow.remote), why);
  if (asked_.back().flow == flow) {
    ask_at_ = context_->now;
  }
  std::erase_if(asked_, [&](const Asked& it) { return it.flow == flow; });
}

// Only records on the CNAME chain from our name count.
void Resolver::read_records(const std::vector<DnsReply::Record>& records) {
  const int earlier_aliases = aliases_;
  const auto is_alias = [&](const DnsReply::Record& it) {
    return it.type == RecordType::alias && it.name == question_.name;
  };
  for (auto alias = std::ranges::find_if(records, is_alias); alias != records.end();
       alias = std::ranges::find_if(records, is_alias)) {
    if (++aliases_ > aliases_max) {
      finish("the name leads through too many aliases");
      return;
    }
    question_.name = alias->target;
  }
  for (const DnsReply::Record& record : records) {
    if (record.type == question_.type && record.name == question_.name && addresses_.size() < addresses_max) {
      addresses_.push_back(record.address);
    }
  }
  if (!addresses_.empty() || aliases_ == earlier_aliases) {
    finish("");
    return;
  }
  asked_.clear();  // The server stopped at an alias, so its target is the next question.
  tries_ = 0;
  ask_at_ = context_->now;
}

void Resolver::finish(std::string_view problem) {
  problem_ = std::string(problem);
  is_done_ = true;
  ask_at_ = never;
  asked_.clear();
}

}  // namespace ternmq::net
