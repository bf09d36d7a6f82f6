// One CPU's network stack, without I/O: frames and the time go in, and frames and events come out.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>

#include "base/buffer.hpp"
#include "base/log.hpp"
#include "base/time.hpp"
#include "net/link/nic.hpp"
#include "net/link/stack_handler.hpp"
#include "net/wire/counters.hpp"

namespace ternmq::net {

struct Ipv6Settings {
  bool accepts_router_advertisements = true;
  std::optional<Prefix> fixed;  // Without it, the address comes from a router's prefix.
  Ip gateway;                   // Without it, a router that advertises itself.
};

struct Settings {
  // The first stack answers neighbours and ping, and gets the addresses. The others are told, by `set_addressing`.
  bool is_first = true;
  bool uses_dhcp = true;
  // Used at once without DHCP. With DHCP it is used after `dhcp_timeout`, and when the lease is lost.
  std::optional<Addressing> fixed;
  Duration dhcp_timeout = std::chrono::seconds{15};
  std::uint16_t mtu = 0;       // If not zero, it overrides the lease's MTU.
  std::uint16_t card_mtu = 0;  // If not zero, no MTU is larger.
  // The limit for all of this stack's buffers together: data that is unacknowledged, out of order, or received while
  // paused.
  std::size_t buffer_bytes_max = 64 * mib;
  std::optional<Ipv6Settings> ipv6;
  std::vector<Ip> name_servers;  // If there are none, those of the lease, or else of the routers.
};

// Which stack a frame is for, on a machine that has several.
struct Destination {
  enum class Kind : std::uint8_t {
    flow,   // TCP, a name server's answer, or an ICMP error about either.
    every,  // ARP replies and announcements, and neighbour advertisements.
    first,  // All else, bad frames too.
  };
  Kind kind = Kind::first;
  Flow flow;
};
[[nodiscard]] Destination destination_of(Bytes frame);

// A turn is `begin_turn`, any `receive`, `advance`, the handler's work, then `flush`. All calls come from one thread.
// The pools of the buffers given to `send` must outlive the stack.
class Stack : Pinned {
 public:
  Stack(const Settings& settings, Nic& nic, StackHandler& handler, LogSink& log);
  ~Stack();

  void begin_turn(RunTime now);
  void receive(const IncomingFrame& frame);
  // Fires the timers that are due, and delivers pending events to the handler.
  void advance();
  // Transmits, without calling the handler. The next turn is due at the time returned, or at the next frame.
  [[nodiscard]] RunTime flush();
  // True if the transmit ring was full, so that a turn is also due when it has room.
  [[nodiscard]] bool awaits_ring() const;

  [[nodiscard]] const Addresses& addresses() const;
  // Increases whenever the addresses change.
  [[nodiscard]] std::uint32_t addresses_version() const;
  void set_addressing(const Addressing& addressing);
  void set_addressing(const Addressing6& addressing);

  // As `Machine`'s methods of the same names. They do not call the handler before they return.
  void dial(DialTag tag, std::string_view host, std::uint16_t port);
  void send(Handle handle, Buffer bytes);
  void finish_sending(Handle handle);
  void pause(Handle handle);
  void resume(Handle handle);
  void close(Handle handle);
  void detach(Handle handle);
  Handle adopt(std::unique_ptr<MovingConnection> connection, Tag tag);

  // As `dial`, for datagrams. Only the first stack gets the answers.
  void resolve(DialTag tag, std::string_view host, std::uint16_t port);
  // The payload must fit the smallest MTU.
  void send_datagram(const Flow& flow, Bytes payload);

  [[nodiscard]] const Counters& counters() const;

 private:
  class Layers;
  std::unique_ptr<Layers> layers_;
};

}  // namespace ternmq::net
