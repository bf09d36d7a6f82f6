// Gets the machine's IPv6 addresses, router and name servers, and keeps them for their lifetimes: RFC 4861 and 4862.
#pragma once
#include <optional>
#include <vector>

#include "net/host/stack.hpp"
#include "net/link/multicast_groups.hpp"

namespace ternmq::net {

class Autoconfig : Pinned {
 public:
  static constexpr std::size_t on_link_max = 16;

  Autoconfig(Context& context, Link& link, const Ipv6Settings& settings);

  [[nodiscard]] bool hears(const Ip& group) const { return memberships_.has(group); }
  // Takes a router advertisement or an MLD query.
  [[nodiscard]] std::optional<Fault> receive(const IpPacket& packet);
  // Another machine has this address, or is about to take it.
  void on_claimed(const Ip& address);
  // Returns the addressing that holds from now on.
  [[nodiscard]] Addressing6 advance();
  [[nodiscard]] RunTime next_deadline() const { return due_at_; }

 private:
  // An address that we use once duplicate address detection has passed.
  struct Claim {
    enum class Phase : std::uint8_t { fresh, probed, held, taken };

    Ip address;
    Phase phase = Phase::fresh;
    RunTime due_at;
    RunTime preferred_until = never;
    RunTime valid_until = never;

    [[nodiscard]] bool is_held() const { return phase == Phase::held; }
  };

  struct Router {
    Ip address;
    int preference = 0;
    RunTime valid_until;
  };

  template <typename T>
  struct Expiring {
    T value;
    RunTime valid_until;
  };

  template <typename T>
  void renew(std::vector<Expiring<T>>& list, const T& value, Duration valid_for, std::size_t size_max);
  void apply_advertisement(const Ip& sender, const RouterAdvertisement& advertisement);
  void consider_router(const Ip& sender, const RouterAdvertisement& advertisement);
  void extend_address(const RouterAdvertisement::Offer& offer);
  void consider_address(const RouterAdvertisement::Offer& offer);
  [[nodiscard]] Ip address_in(const Ip& network) const;
  void expire();
  // Advances duplicate address detection. True when the address becomes ours.
  bool detect_duplicate(Claim& claim);
  void solicit();
  [[nodiscard]] RunTime earliest_deadline() const;
  [[nodiscard]] Addressing6 addressing() const;

  Context& context_;
  Link& link_;
  Ipv6Settings settings_;
  MulticastGroups memberships_{context_, link_};
  Claim link_local_;
  std::optional<Claim> routable_;
  std::optional<Router> router_;
  std::vector<Expiring<Prefix>> on_link_;
  std::vector<Expiring<Ip>> name_servers_;
  std::uint16_t mtu_ = Addressing6{}.mtu;
  int solicitations_ = 0;
  RunTime solicit_at_;
  RunTime due_at_;
};

}  // namespace ternmq::net
