#include "net/host/dhcp_client.hpp"

namespace ternmq::net {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A link that has just come up often loses the first frame, so the first retry is quick.
constexpr Duration first_discovery_wait = milliseconds{250};
constexpr int discovery_doublings_max = 7;
constexpr int requests_max = 5;
constexpr seconds lease_min{10};
constexpr seconds lease_max = std::chrono::days{365};
constexpr Duration reminder_gap = std::chrono::minutes{5};

Duration backoff(int attempts) { return first_discovery_wait * (1 << std::min(attempts, discovery_doublings_max)); }

}  // namespace

std::optional<Addressing> DhcpClient::receive(Bytes message) {
  const std::optional<DhcpReply> reply = parse_dhcp(message);
  if (!reply || (reply->type != DhcpType::nak && !is_host(reply->addressing.address))) {
    context_.drop(Fault::bad_dhcp);
    return std::nullopt;
  }
  if (reply->id != id_ || reply->mac != link_.capabilities().mac) {
    context_.drop(Fault::not_for_us);
    return std::nullopt;
  }
  if (phase_ == Phase::selecting && reply->type == DhcpType::offer && reply->server != Ipv4{}) {
    phase_ = Phase::requesting;
    attempts_ = 0;
    server_ = reply->server;
    lease_ = reply->addressing;
    send();
    return std::nullopt;
  }
  const bool is_from_chosen = reply->server == server_ || reply->server == Ipv4{};
  const bool is_awaited = (phase_ == Phase::requesting && is_from_chosen) ||
                          (phase_ == Phase::renewing && (is_from_chosen || context_.now >= rebind_at_));
  if (is_awaited && reply->type == DhcpType::ack) {
    return take_lease(*reply);
  }
  if (is_awaited && reply->type == DhcpType::nak) {
    if (phase_ == Phase::renewing) {
      return lose_lease("was withdrawn");
    }
    start_over();
  }
  return std::nullopt;
}

std::optional<Addressing> DhcpClient::advance() {
  if (phase_ == Phase::starting) {
    begin(Phase::selecting);
    discovery_deadline_ = context_.now + discovery_timeout_;
  }
  std::optional<Addressing> decided;
  if (expires_at_ <= context_.now) {
    decided = lose_lease("has expired");
  } else if (discovery_deadline_ <= context_.now) {
    decided = on_discovery_timeout();
  }
  if (send_at_ > context_.now) {
    return decided;
  }
  if (phase_ == Phase::requesting && attempts_ == requests_max) {
    start_over();
    return decided;
  }
  if (phase_ == Phase::bound) {
    begin(Phase::renewing);
  }
  send();
  return decided;
}

void DhcpClient::begin(Phase phase) {
  phase_ = phase;
  id_ = static_cast<std::uint32_t>(context_.random());
  attempts_ = 0;
  began_at_ = context_.now;
}

// The backoff prevents a packet storm with a server that offers and then refuses.
void DhcpClient::start_over() {
  begin(Phase::selecting);
  send_at_ = context_.now + backoff(failures_);
  failures_ = std::min(failures_ + 1, discovery_doublings_max);
}

void DhcpClient::send() {
  if (phase_ != Phase::requesting) {  // RFC 2131, 3.1: a request repeats the `secs` of its discover.
    elapsed_s_ =
        static_cast<std::uint16_t>(std::min<std::int64_t>((context_.now - began_at_) / seconds{1}, UINT16_MAX));
  }
  DhcpQuery query{.type = phase_ == Phase::selecting ? DhcpType::discover : DhcpType::request,
                  .id = id_,
                  .elapsed_s = elapsed_s_,
                  .mac = link_.capabilities().mac};
  if (phase_ == Phase::renewing) {
    send_renewal(query);
    return;
  }
  if (phase_ == Phase::requesting) {
    query.wanted = lease_.address;
    query.server = server_;
  }
  const Duration wait = backoff(attempts_);
  send_at_ = context_.now + wait + wait / 1024 * static_cast<int>(context_.random() % 256);
  attempts_ = std::min(attempts_ + 1, discovery_doublings_max);
  link_.send_udp({.to = broadcast_address, .protocol = Protocol::udp},
                 {dhcp_client_port, dhcp_server_port, write_dhcp(query)});
}

// RFC 2131, 4.4.5: ask the lease's server until T2 and then any, each time after half of the time that is left.
void DhcpClient::send_renewal(DhcpQuery query) {
  const bool rebinds = context_.now >= rebind_at_;
  const RunTime limit = rebinds ? expires_at_ : rebind_at_;
  send_at_ = std::min(limit, context_.now + std::max((limit - context_.now) / 2, renewal_wait_min_));
  query.held = lease_.address;
  const bool broadcasts = rebinds || !is_host(server_) || !link_.next_hop(server_);
  link_.send_udp({.from = lease_.address, .to = broadcasts ? broadcast_address : server_, .protocol = Protocol::udp},
                 {dhcp_client_port, dhcp_server_port, write_dhcp(query)});
}

Addressing DhcpClient::take_lease(const DhcpReply& reply) {
  const seconds length = std::clamp(reply.lease.value_or(std::chrono::hours{1}), lease_min, lease_max);
  const auto below = [](std::optional<seconds> given, seconds limit, seconds usual) {
    return given && *given > seconds{0} && *given < limit ? *given : std::min(usual, limit);
  };
  const seconds rebind_after = below(reply.rebind_after, length, length * 7 / 8);
  send_at_ = context_.now + below(reply.renew_after, rebind_after, length / 2);
  rebind_at_ = context_.now + rebind_after;
  expires_at_ = context_.now + length;
  renewal_wait_min_ = std::min<Duration>(seconds{60}, Duration{length} / 16);
  discovery_deadline_ = never;

  // A server need not repeat the options when it renews.
  const bool repeats =
      phase_ == Phase::renewing && reply.addressing.address == lease_.address && reply.addressing.routes.empty();
  const bool is_news = phase_ == Phase::requesting || (!repeats && reply.addressing != lease_);
  phase_ = Phase::bound;
  failures_ = 0;
  lease_ = repeats ? lease_ : reply.addressing;
  server_ = reply.server != Ipv4{} ? reply.server : server_;
  context_.log.print(is_news ? LogLevel::notice : LogLevel::debug, "DHCP server {} leased {}, for {} s",
                     to_string(to_address(server_)), describe(lease_), length.count());
  return lease_;
}

// This network has a DHCP server, so keep trying, even while on the static address.
Addressing DhcpClient::lose_lease(std::string_view how) {
  context_.log.print(LogLevel::warning, "the DHCP lease of {} {}: {} until there is a new one",
                     to_string(to_address(lease_.address)), how,
                     fixed_ ? "using the static address " + describe(*fixed_) + "," : "there is no address");
  start_over();
  rebind_at_ = expires_at_ = never;
  discovery_deadline_ = fixed_ ? never : context_.now + discovery_timeout_;
  return fixed_.value_or(Addressing{});
}

// The fallback to the static address is final: a later lease would change the address under live connections.
std::optional<Addressing> DhcpClient::on_discovery_timeout() {
  if (!fixed_) {
    const bool serves_ipv6 = link_.addresses().v6.address != Ip{};
    context_.log.print(serves_ipv6 ? LogLevel::info : LogLevel::warning,
                       "no DHCP server has given an address, still trying: if this network has none, set a "
                       "static address under [network], or with --address when packing");
    discovery_deadline_ = context_.now + reminder_gap;
    return std::nullopt;
  }
  context_.log.print(LogLevel::notice, "no DHCP server gave an address within {} s: using the static address {}",
                     discovery_timeout_ / seconds{1}, describe(*fixed_));
  phase_ = Phase::stopped;
  send_at_ = discovery_deadline_ = never;
  return fixed_;
}

}  // namespace ternmq::net
