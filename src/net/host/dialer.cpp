#include "net/host/dialer.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::net {
namespace {

using namespace std::string_view_literals;

// Time for three SYNs. The last address gets all the time that is left.
constexpr Duration connect_attempt_timeout = std::chrono::seconds{5};
// Some name servers never answer one of the A and AAAA queries.
constexpr Duration second_lookup_timeout = std::chrono::milliseconds{500};
constexpr std::string_view no_address = "this machine has no address yet";

// RFC 6761, 6.3: no name server is asked about these.
bool is_localhost(const DnsName& name) { return name.ends_with("\x09localhost\0"sv); }

std::string describe_peer(const Flow& flow) { return to_string(Endpoint{to_address(flow.remote), flow.remote_port}); }

}  // namespace

Dialer::Dialer(Context& context, Link& link, Tcp& tcp, std::vector<Ip> name_servers, bool uses_ipv6)
    : context_(context), link_(link), tcp_(tcp), name_servers_(std::move(name_servers)), uses_ipv6_(uses_ipv6) {
  tcp_.report_to(*this);
}

void Dialer::dial(DialTag tag, std::string_view host, std::uint16_t port, Protocol protocol) {
  Dial& dial = dials_.emplace_back(Dial{.tag = tag, .port = port, .protocol = protocol});
  due_at_ = context_.now;
  if (dials_.size() > dials_max) {
    dial.give_up(fmt::format("{} other connections are being opened", dials_max));
  } else if (port == 0) {
    dial.give_up("nothing can listen on port 0");
  } else if (const std::optional<Address> literal = parse_address(host)) {
    add_address(dial, to_ip(*literal));
  } else if (const std::optional<DnsName> name = to_dns_name(host); !name) {
    dial.give_up(fmt::format("{} is neither a host name nor an address", quote(host)));
  } else if (is_localhost(*name)) {
    dial.give_up("a unikernel has no localhost");
  } else {
    dial.lookups.emplace_back(context_, link_, DnsQuestion{*name, RecordType::ipv4});
    if (uses_ipv6_) {
      dial.lookups.emplace_back(context_, link_, DnsQuestion{*name, RecordType::ipv6});
    }
  }
}

std::optional<Fault> Dialer::receive_answer(const Flow& flow, Bytes message) {
  Resolver* const lookup = lookup_of(flow);
  if (lookup == nullptr) {
    return Fault::not_for_us;
  }
  const std::optional<DnsReply> reply = parse_dns(message);
  if (!reply || !lookup->receive(flow, *reply)) {
    return Fault::bad_dns;
  }
  due_at_ = context_.now;
  return std::nullopt;
}

bool Dialer::receive(const IcmpError& report) {
  Resolver* const lookup = lookup_of(report.flow);
  if (lookup == nullptr || report.error_kind == IcmpErrorKind::too_big) {
    return false;
  }
  lookup->on_unreachable(report.flow);
  due_at_ = context_.now;
  return true;
}

void Dialer::advance() {
  if (dials_.empty() || (due_at_ > context_.now && seen_version_ == link_.version())) {
    return;
  }
  seen_version_ = link_.version();
  due_at_ = never;
  std::vector<std::pair<DialTag, std::string>> failures;
  std::vector<std::pair<DialTag, Flow>> resolved;
  for (Dial& dial : dials_) {
    step(dial);
    if (dial.has_failed) {
      failures.emplace_back(dial.tag, std::move(dial.problem));
      continue;
    }
    if (dial.is_resolved()) {
      resolved.emplace_back(dial.tag, *dial.attempt);
      continue;
    }
    due_at_ = std::min({due_at_, dial.ends_at, dial.step_ends_at});
    for (const Resolver& lookup : dial.lookups) {
      due_at_ = std::min(due_at_, lookup.next_deadline());
    }
  }
  std::erase_if(dials_, [](const Dial& dial) { return dial.has_failed || dial.is_resolved(); });
  for (const auto& [tag, why] : failures) {  // Last, since the handler may dial again.
    context_.handler.on_dial_failed(tag, why);
  }
  for (const auto& [tag, flow] : resolved) {
    context_.handler.on_resolved(tag, flow);
  }
}

std::optional<Tag> Dialer::on_connected(const Flow& flow, Handle handle) {
  const auto dial = std::ranges::find(dials_, std::optional{flow}, &Dial::attempt);
  TERNMQ_ASSERT(dial != dials_.end());
  const DialTag tag = dial->tag;
  dials_.erase(dial);
  due_at_ = dials_.empty() ? never : due_at_;
  return context_.handler.on_dialed(tag, flow, handle);
}

void Dialer::on_not_connected(const Flow& flow, Tcp::Failure failure) {
  const auto dial = std::ranges::find(dials_, std::optional{flow}, &Dial::attempt);
  TERNMQ_ASSERT(dial != dials_.end());
  dial->attempt.reset();
  due_at_ = context_.now;
  if (failure == Tcp::Failure::address_lost) {  // Not the peer's fault: retry it once we have an address.
    dial->untried.insert(dial->untried.begin(), flow.remote);
    dial->has_tried = false;
  } else {
    dial->problem = describe_peer(flow) +
                    (failure == Tcp::Failure::refused ? " refused the connection" : " cannot be reached (ICMP error)");
  }
}

void Dialer::step(Dial& dial) {
  dial.ends_at = std::min(dial.ends_at, context_.now + timeout);
  if (!dial.lookups.empty()) {
    look_up(dial);
  }
  if (dial.attempt && dial.step_ends_at <= context_.now) {
    dial.problem = describe_peer(*dial.attempt) + " did not answer";
    tcp_.abandon(*std::exchange(dial.attempt, std::nullopt));
  }
  if (!dial.has_failed && dial.lookups.empty() && !dial.attempt) {
    try_next(dial);
  }
}

void Dialer::look_up(Dial& dial) {
  const std::vector<Ip> servers = reachable_name_servers();
  for (Resolver& lookup : dial.lookups) {
    lookup.advance(servers);
    if (reaches_any(lookup.addresses())) {
      dial.step_ends_at = std::min(dial.step_ends_at, context_.now + second_lookup_timeout);
    }
  }
  if (std::ranges::all_of(dial.lookups, &Resolver::is_done) ||
      std::min(dial.step_ends_at, dial.ends_at) <= context_.now) {
    take_addresses(dial);
  }
}

// IPv6 and IPv4 alternate, so that a broken one costs one attempt (RFC 8305, 4). IPv6 is first, unless our address is
// unique local.
void Dialer::take_addresses(Dial& dial) {
  std::vector<Resolver> lookups = std::exchange(dial.lookups, {});
  dial.problem = uses_ipv6_ ? "the name has no address" : "the name has no IPv4 address, and IPv6 is off";
  for (const Resolver& lookup : lookups) {
    if (!lookup.problem().empty()) {
      dial.problem = has_address() ? std::string_view(lookup.problem()) : no_address;
      break;
    }
  }
  if (!link_.addresses().v6.address.is_unique_local()) {
    std::ranges::reverse(lookups);
  }
  for (std::size_t index = 0; index < Resolver::addresses_max; ++index) {
    for (const Resolver& lookup : lookups) {
      if (index < lookup.addresses().size()) {
        add_address(dial, lookup.addresses()[index]);
      }
    }
  }
}

void Dialer::add_address(Dial& dial, const Ip& address) const {
  if (!is_host(address) || link_.is_own(address)) {
    dial.problem = describe(address) + " is not another machine's address";
  } else if (!address.is_v4() && !uses_ipv6_) {
    dial.problem = describe(address) + " needs IPv6, which is off";
  } else {
    dial.untried.push_back(address);
  }
}

// If no address is reachable yet, wait: we may still get an address or a route.
void Dialer::try_next(Dial& dial) {
  dial.step_ends_at = never;
  const bool is_late = dial.ends_at <= context_.now;
  const auto next = std::ranges::find_if(dial.untried, [&](const Ip& it) { return link_.reaches(it); });
  if (next == dial.untried.end() || is_late) {
    if (dial.has_tried || dial.untried.empty()) {
      dial.has_failed = true;
    } else if (is_late) {
      dial.give_up(has_address() ? "this machine has no address or route for reaching " + describe(dial.untried.front())
                                 : std::string(no_address));
    }
    return;
  }
  dial.has_tried = true;
  dial.attempt = dial.protocol == Protocol::tcp
                     ? tcp_.connect(*next, dial.port)
                     : context_.draw_flow(*next, dial.port, [](const Flow& /*flow*/) { return true; });
  dial.untried.erase(next);
  dial.step_ends_at =
      reaches_any(dial.untried) ? std::min(context_.now + connect_attempt_timeout, dial.ends_at) : dial.ends_at;
  if (!dial.attempt) {
    dial.give_up("no local port is free");
  }
}

std::vector<Ip> Dialer::reachable_name_servers() const {
  const Addresses& own = link_.addresses();
  const std::vector<Ip>& learned = own.v4.name_servers.empty() ? own.v6.name_servers : own.v4.name_servers;
  std::vector<Ip> servers = name_servers_.empty() ? learned : name_servers_;
  std::erase_if(servers, [&](const Ip& it) { return !link_.reaches(it); });
  return servers;
}

bool Dialer::reaches_any(const std::vector<Ip>& addresses) const {
  return std::ranges::any_of(addresses, [&](const Ip& it) { return link_.reaches(it); });
}

bool Dialer::has_address() const {
  return link_.addresses().v4.address != Ipv4{} || link_.addresses().v6.address != Ip{};
}

Resolver* Dialer::lookup_of(const Flow& flow) {
  for (Dial& dial : dials_) {
    const auto found = std::ranges::find_if(dial.lookups, [&](const Resolver& it) { return it.awaits(flow); });
    if (found != dial.lookups.end()) {
      return &*found;
    }
  }
  return nullptr;
}

}  // namespace ternmq::net
