// A TCP connection's state: a small part that is always there, and a pooled part for while it is busy.
#pragma once
#include <memory>

#include "base/containers/slab.hpp"
#include "base/containers/timer_wheel.hpp"
#include "net/link/stack_handler.hpp"
#include "net/tcp/reassembly_queue.hpp"
#include "net/tcp/sender.hpp"

namespace ternmq::net {

struct Connection;

inline constexpr std::uint32_t receive_window_max = 4 * mib;
inline constexpr std::uint8_t receive_window_shift = 7;

// Exists only while data is unacknowledged or undelivered, or a timer is running.
struct Transfer : Timer {
  Transfer(BlockPool* own_pool, Id<Connection> id, SendState& state, Counters& counters, RunTime now)
      : pool(own_pool), connection(id), sender(pool, state, counters, now), reassembly(pool) {}

  struct Deleter {
    void operator()(Transfer* transfer) const {
      BlockPool* const home = transfer->pool;
      std::destroy_at(transfer);
      BlockPool::give_back(home, transfer, sizeof(Transfer));
    }
  };

  BlockPool* pool;
  Id<Connection> connection;
  Sender sender;
  ReassemblyQueue reassembly;
  RunTime limit_at = never;     // When a SYN or SYN-ACK is sent again, or an orphan is given up.
  RunTime gap_ends_at = never;  // When out-of-order bytes are dropped, if the gap has not filled.
  std::size_t charged_bytes = 0;
  std::optional<Seq> early_fin;  // A FIN that arrived out of order.
};

// RFC 9293's closing states are all `open` here: the two sides' FIN flags tell them apart.
enum class Stage : std::uint8_t { syn_sent, syn_received, open, time_wait, closed };

enum class Holder : std::uint8_t {
  stack,  // Before the handshake is done.
  handler,
  handler_detaching,
  nobody,
};

struct ReceiveState {
  Seq next;
  Seq acknowledged;   // The last `next` that the peer was told.
  Seq window_edge;    // The highest right edge that we have advertised.
  Seq window_source;  // The segment that last told us the peer's window.
  std::uint32_t recent_timestamp = 0;
  std::uint16_t heard_at_hour = 0;
  std::uint16_t challenged_at_tick = 0;
};

// The state that moves unchanged to another stack.
struct ConnectionState {
  std::unique_ptr<Transfer, Transfer::Deleter> transfer;
  Flow flow;
  SendState out;
  ReceiveState in;
  std::uint32_t timestamp_offset = 0;
  Stage stage = Stage::syn_received;
  std::uint8_t peer_window_shift : 4 = 0;
  std::uint8_t peer_window_bits : 5 = 0;  // The bit width of the peer's largest window.
  bool scales_windows : 1 = false;
  bool uses_timestamps : 1 = false;
  bool fin_was_received : 1 = false;
  bool closed_first : 1 = false;
  bool owes_ack : 1 = false;
  bool owes_window_probe : 1 = false;
  bool lacks_room : 1 = false;  // In-order data was dropped, so the window is zero until reading resumes.
};

struct Connection : ConnectionState {
  Connection(Id<Connection> own_id, ConnectionState state) : ConnectionState(std::move(state)), id(own_id) {}

  Id<Connection> id;
  Holder holder = Holder::stack;
  bool is_adopted : 1 = false;
  bool is_paused : 1 = false;
  bool is_sending : 1 = false;  // The handler awaits `on_sent`.
  bool end_was_told : 1 = false;
  bool awaits_flush : 1 = false;
  bool awaits_events : 1 = false;
  Tag tag{};

  [[nodiscard]] Handle handle() const { return Handle{id.slot}; }
  [[nodiscard]] bool is_held() const { return holder == Holder::handler || holder == Holder::handler_detaching; }
  [[nodiscard]] bool is_reading() const { return holder == Holder::handler && !is_paused; }
  // The end of the bytes that came in order.
  [[nodiscard]] Seq received_end() const { return in.next - (fin_was_received ? 1 : 0); }
  [[nodiscard]] std::uint32_t unread_bytes() const {
    return transfer == nullptr ? 0 : transfer->reassembly.ready_bytes(received_end());
  }
};

// The slab adds 8 bytes. The index adds 21 to 43, by how full it is.
static_assert(sizeof(Connection) <= 128, "an idle connection must stay at about 170 bytes");

}  // namespace ternmq::net
