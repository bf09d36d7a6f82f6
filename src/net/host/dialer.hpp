// Opens outgoing connections: waits for a local address, resolves the name, and tries each address in turn.
#pragma once
#include <string>
#include <vector>

#include "net/host/resolver.hpp"
#include "net/tcp/tcp.hpp"

namespace ternmq::net {

class Dialer : Tcp::Caller {
 public:
  static constexpr std::size_t dials_max = 256;
  // A little under the 30 s that `Machine::dial` promises, since a turn can come late.
  static constexpr Duration timeout = std::chrono::seconds{29};

  Dialer(Context& context, Link& link, Tcp& tcp, std::vector<Ip> name_servers, bool uses_ipv6);

  // It begins at the next `advance`. For UDP it ends with the first address that can be reached.
  void dial(DialTag tag, std::string_view host, std::uint16_t port, Protocol protocol);
  [[nodiscard]] std::optional<Fault> receive_answer(const Flow& flow, Bytes message);
  // False unless it concerns a pending DNS query.
  [[nodiscard]] bool receive(const IcmpError& report);
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return due_at_; }

 private:
  struct Dial {
    DialTag tag{};
    std::uint16_t port = 0;
    Protocol protocol = Protocol::tcp;
    std::vector<Resolver> lookups;  // Until their results are taken.
    std::vector<Ip> untried;
    std::optional<Flow> attempt;
    RunTime ends_at = never;
    RunTime step_ends_at = never;  // Of the attempt, or of the wait for the second lookup.
    std::string problem;           // The latest.
    bool has_tried = false;
    bool has_failed = false;

    [[nodiscard]] bool is_resolved() const { return protocol == Protocol::udp && attempt; }
    void give_up(std::string why) {
      problem = std::move(why);
      has_failed = true;
    }
  };

  std::optional<Tag> on_connected(const Flow& flow, Handle handle) override;
  void on_not_connected(const Flow& flow, Tcp::Failure failure) override;
  void step(Dial& dial);
  void look_up(Dial& dial);
  void take_addresses(Dial& dial);
  void add_address(Dial& dial, const Ip& address) const;
  void try_next(Dial& dial);
  [[nodiscard]] std::vector<Ip> reachable_name_servers() const;
  [[nodiscard]] bool reaches_any(const std::vector<Ip>& addresses) const;
  [[nodiscard]] bool has_address() const;
  [[nodiscard]] Resolver* lookup_of(const Flow& flow);

  Context& context_;
  Link& link_;
  Tcp& tcp_;
  std::vector<Ip> name_servers_;
  bool uses_ipv6_;
  std::vector<Dial> dials_;
  RunTime due_at_ = never;
  std::uint32_t seen_version_ = 0;  // Of the link's addresses.
};

}  // namespace ternmq::net
