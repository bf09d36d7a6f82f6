#include "net/host/autoconfig.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

using std::chrono::seconds;

constexpr Ip link_local_network{0xFE80'0000, 0, 0, 0};
constexpr Duration probe_wait = seconds{1};
constexpr Duration taken_wait = seconds{60};
constexpr Duration first_solicitation_gap = seconds{4};
constexpr int solicitation_doublings_max = 9;  // RFC 7559: keep soliciting, with exponential backoff.
constexpr Duration protected_life = std::chrono::hours{2};
constexpr std::uint32_t advertised_mtu_max = 1500;

bool gives_address(const RouterAdvertisement::Offer& offer) {
  return offer.gives_addresses && offer.prefix.bits == 64 && offer.preferred_for <= offer.valid_for;
}

}  // namespace

Autoconfig::Autoconfig(Context& context, Link& link, const Ipv6Settings& settings)
    : context_(context),
      link_(link),
      settings_(settings),
      link_local_{.address = address_in(link_local_network)},
      solicit_at_(settings.accepts_router_advertisements ? RunTime{} : never) {
  memberships_.join(solicited_group(link_local_.address));
  if (settings.fixed) {
    routable_ = Claim{.address = settings.fixed->address};
    memberships_.join(solicited_group(routable_->address));
  }
}

std::optional<Fault> Autoconfig::receive(const IpPacket& packet) {
  if (Control{packet.payload[0]} == Control::group_query) {
    const std::optional<GroupQuery> query = parse_group_query(packet);
    if (!query) {
      return Fault::bad_icmp;
    }
    memberships_.receive(*query);
  } else if (!settings_.accepts_router_advertisements) {
    return Fault::not_for_us;
  } else if (const auto advertisement = parse_router_advertisement(packet)) {
    apply_advertisement(packet.header.from, *advertisement);
  } else {
    return Fault::bad_icmp;
  }
  due_at_ = context_.now;
  return std::nullopt;
}

// The other machine may be the one that this one replaces, so the address is tried again.
void Autoconfig::on_claimed(const Ip& address) {
  for (Claim* const claim : {&link_local_, routable_ ? &*routable_ : nullptr}) {
    if (claim != nullptr && claim->address == address && claim->phase == Claim::Phase::probed) {
      claim->phase = Claim::Phase::taken;
      claim->due_at = context_.now + taken_wait;
      context_.warnings.warn(context_.now, [&] {
        return fmt::format("another machine on the link has the address {}: trying it again in a minute",
                           describe(address));
      });
    }
  }
}

// A full list accepts nothing new, so that a flood of advertisements cannot evict working entries.
template <typename T>
void Autoconfig::renew(std::vector<Expiring<T>>& list, const T& value, Duration valid_for, std::size_t size_max) {
  if (const auto known = std::ranges::find(list, value, &Expiring<T>::value); known != list.end()) {
    known->valid_until = context_.now + valid_for;
  } else if (list.size() < size_max && valid_for > Duration{}) {
    list.push_back({value, context_.now + valid_for});
  }
}

// A lifetime of all ones means for ever, and 136 years will do for that.
void Autoconfig::apply_advertisement(const Ip& sender, const RouterAdvertisement& advertisement) {
  consider_router(sender, advertisement);
  if (advertisement.card) {
    link_.learn(sender, *advertisement.card, router_ && router_->address == sender);
  }
  if (advertisement.mtu >= mtu_min6) {
    mtu_ = static_cast<std::uint16_t>(std::min(advertisement.mtu, advertised_mtu_max));
  }
  for (const RouterAdvertisement::NameServer& server : advertisement.name_servers) {
    renew(name_servers_, server.address, server.valid_for, name_servers_max);
  }
  for (const RouterAdvertisement::Offer& offer : advertisement.offers) {
    if (offer.is_on_link) {
      renew(on_link_, offer.prefix, offer.valid_for, on_link_max);
    }
  }
  if (!settings_.fixed) {  // One message can retire our prefix and bring the next, in either order.
    std::ranges::for_each(advertisement.offers, [&](const auto& offer) { extend_address(offer); });
    std::ranges::for_each(advertisement.offers, [&](const auto& offer) { consider_address(offer); });
  }
}

void Autoconfig::consider_router(const Ip& sender, const RouterAdvertisement& advertisement) {
  const bool offers_route = advertisement.routes_for > seconds{0};
  const bool is_ours = router_ && router_->address == sender;
  const bool is_better =
      !router_ || advertisement.preference > router_->preference || link_.is_silent(router_->address);
  if (is_ours || (offers_route && is_better)) {
    router_ = {sender, advertisement.preference, context_.now + advertisement.routes_for};
    solicit_at_ = never;
  }
}

// RFC 4862, 5.5.3 e: no advertisement can cut an address's life to less than two hours.
void Autoconfig::extend_address(const RouterAdvertisement::Offer& offer) {
  if (gives_address(offer) && routable_ && routable_->address == address_in(offer.prefix.address)) {
    const RunTime now = context_.now;
    routable_->preferred_until = now + offer.preferred_for;
    routable_->valid_until =
        std::max<RunTime>(now + offer.valid_for, std::min(routable_->valid_until, now + protected_life));
  }
}

// Changing the address ends its connections, so only a clearly worse one is replaced.
void Autoconfig::consider_address(const RouterAdvertisement::Offer& offer) {
  const Ip address = address_in(offer.prefix.address);
  if (!gives_address(offer) || offer.valid_for == seconds{0} || (routable_ && routable_->address == address)) {
    return;
  }
  const RunTime now = context_.now;
  const bool ours_is_worse = routable_ && offer.preferred_for > seconds{0} &&
                             (routable_->preferred_until <= now || routable_->phase == Claim::Phase::taken ||
                              (routable_->address.is_unique_local() && !address.is_unique_local()));
  if (!routable_ || ours_is_worse) {
    routable_ =
        Claim{.address = address, .preferred_until = now + offer.preferred_for, .valid_until = now + offer.valid_for};
  }
}

// Modified EUI-64: RFC 4291, appendix A. A server's address must be the same at each boot, and providers expect this
// one.
Ip Autoconfig::address_in(const Ip& network) const {
  const Mac& mac = link_.capabilities().mac;
  return {network.words[0], network.words[1], (load32(mac, 0) ^ 0x0200'0000) | 0xFF,
          0xFE00'0000 | (load32(mac, 2) & 0x00FF'FFFF)};
}

Addressing6 Autoconfig::advance() {
  expire();
  memberships_.advance();
  if (link_local_.phase == Claim::Phase::fresh) {
    memberships_.announce({});
  }
  const bool got_link_local = detect_duplicate(link_local_);
  const bool got_routable = routable_ && detect_duplicate(*routable_);
  if (got_link_local) {  // Routers ignore reports from no address, and some ignore such solicitations too.
    memberships_.announce(link_local_.address);
    solicit_at_ = solicit_at_ == never ? never : context_.now;
    solicitations_ = 0;
  }
  if (solicit_at_ <= context_.now) {
    solicit();
  }
  due_at_ = earliest_deadline();
  Addressing6 current = addressing();
  if ((got_link_local || got_routable) && current.address != Ip{}) {
    link_.send_control(write_neighbour_message(
        current.address, all_nodes, {.overrides = true, .target = current.address, .card = link_.capabilities().mac}));
    context_.log.print(LogLevel::notice, "using the IPv6 address {}, {}", describe(current.address),
                       current.gateway == Ip{} ? "no gateway" : "gateway " + describe(current.gateway));
  }
  return current;
}

void Autoconfig::expire() {
  const auto has_run_out = [&](const auto& it) { return it.valid_until <= context_.now; };
  std::erase_if(on_link_, has_run_out);
  std::erase_if(name_servers_, has_run_out);
  if (router_ && has_run_out(*router_)) {
    router_.reset();
    solicitations_ = 0;
    solicit_at_ = context_.now;
  }
  if (routable_ && has_run_out(*routable_)) {
    context_.log.print(LogLevel::warning, "the IPv6 address {} has expired", describe(routable_->address));
    routable_.reset();
  }
}

bool Autoconfig::detect_duplicate(Claim& claim) {
  if (claim.due_at > context_.now) {
    return false;
  }
  if (claim.phase == Claim::Phase::probed) {
    claim.phase = Claim::Phase::held;
    claim.due_at = never;
    return true;
  }
  claim.phase = Claim::Phase::probed;
  claim.due_at = context_.now + probe_wait;
  link_.send_control(
      write_neighbour_message({}, solicited_group(claim.address), {.is_solicitation = true, .target = claim.address}));
  return false;
}

void Autoconfig::solicit() {
  solicit_at_ = context_.now + first_solicitation_gap * (1 << solicitations_);
  solicitations_ = std::min(solicitations_ + 1, solicitation_doublings_max);
  link_.send_control(
      write_router_solicitation(link_local_.is_held() ? link_local_.address : Ip{}, link_.capabilities().mac));
}

RunTime Autoconfig::earliest_deadline() const {
  RunTime due =
      std::min({memberships_.next_deadline(), link_local_.due_at, solicit_at_, router_ ? router_->valid_until : never,
                routable_ ? std::min(routable_->due_at, routable_->valid_until) : never});
  for (const auto& prefix : on_link_) {
    due = std::min(due, prefix.valid_until);
  }
  for (const auto& server : name_servers_) {
    due = std::min(due, server.valid_until);
  }
  return due;
}

Addressing6 Autoconfig::addressing() const {
  if (!link_local_.is_held()) {
    return {};
  }
  Addressing6 result{.link_local = link_local_.address,
                     .address = routable_ && routable_->is_held() ? routable_->address : Ip{},
                     .gateway = settings_.gateway == Ip{} && router_ ? router_->address : settings_.gateway,
                     .mtu = mtu_};
  if (settings_.fixed) {
    result.on_link.push_back(*settings_.fixed);
  }
  for (const auto& prefix : on_link_) {
    result.on_link.push_back(prefix.value);
  }
  for (const auto& server : name_servers_) {
    result.name_servers.push_back(server.value);
  }
  return result;
}

}  // namespace ternmq::net
