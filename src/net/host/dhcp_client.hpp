// Gets and renews a DHCP lease, and falls back to the static address if there is one.
#pragma once
#include <optional>

#include "net/host/stack.hpp"
#include "net/link/link.hpp"
#include "net/wire/dhcp_wire.hpp"

namespace ternmq::net {

class DhcpClient : Pinned {
 public:
  DhcpClient(Context& context, Link& link, const Settings& settings)
      : context_(context), link_(link), fixed_(settings.fixed), discovery_timeout_(settings.dhcp_timeout) {}

  // Both return the new addressing when a lease is gained, renewed or lost, or on fallback.
  [[nodiscard]] std::optional<Addressing> receive(Bytes message);
  [[nodiscard]] std::optional<Addressing> advance();
  [[nodiscard]] RunTime next_deadline() const { return std::min({send_at_, expires_at_, discovery_deadline_}); }

 private:
  enum class Phase : std::uint8_t { starting, selecting, requesting, bound, renewing, stopped };

  void begin(Phase phase);
  void start_over();
  void send();
  void send_renewal(DhcpQuery query);
  Addressing take_lease(const DhcpReply& reply);
  Addressing lose_lease(std::string_view how);
  std::optional<Addressing> on_discovery_timeout();

  Context& context_;
  Link& link_;
  std::optional<Addressing> fixed_;
  Duration discovery_timeout_;

  Phase phase_ = Phase::starting;
  std::uint32_t id_ = 0;
  std::uint16_t elapsed_s_ = 0;
  int attempts_ = 0;  // In this phase.
  int failures_ = 0;  // Consecutive refused offers and lost leases.
  Ipv4 server_{};
  Addressing lease_;  // Or the offer, while it is requested.
  Duration renewal_wait_min_{};
  RunTime began_at_;
  RunTime send_at_;
  RunTime rebind_at_ = never;
  RunTime expires_at_ = never;
  RunTime discovery_deadline_ = never;
};

}  // namespace ternmq::net
