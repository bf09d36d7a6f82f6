// Admission control: which connections are accepted, whose handshake or login runs next, and which is evicted at a
// limit.
#pragma once
#include <atomic>
#include <memory>

#include "base/containers/ring_queue.hpp"
#include "base/pinned.hpp"
#include "broker/model/connection.hpp"
#include "broker/transport/admission_queue.hpp"

namespace ternmq::broker {

class Authenticator;
class ConnectionHandler;
class FlowControl;
class MemoryBudget;
class Transport;
struct ShardContext;

class Admission : Pinned {
 public:
  Admission(ShardContext& context, FlowControl& flow_control, MemoryBudget& memory_budget, Authenticator& authenticator,
            ConnectionHandler& connection_handler, Transport& transport)
      : context_(context),
        flow_control_(flow_control),
        memory_budget_(memory_budget),
        authenticator_(authenticator),
        connection_handler_(connection_handler),
        transport_(transport) {}

  // These three only log and count refusals, since they may be called for a spoofed SYN.
  [[nodiscard]] bool admits(ListenerIndex listener, const Endpoint& remote);
  [[nodiscard]] bool is_crowded(ListenerIndex listener) const;
  [[nodiscard]] bool is_source_over_share(ListenerIndex listener, const Endpoint& remote);

  // Counts a new connection against the limits. If needed, evicts one that has not logged in.
  [[nodiscard]] bool reserve_slot(ListenerIndex listener, const Endpoint& remote);
  void enter(const Connection& connection) { unauthenticated_.push(entry_of(connection)); }
  // Counts the connection against its address's limit, once that address is known. Closes it if it is one too many.
  [[nodiscard]] bool count_address(Connection& connection);
  void uncount_address(const Connection& connection);
  // Call this when the connection has logged in or is destroyed.
  void leave(const Connection& connection);
  // Takes the connection out of the handshake and login queues, and frees its handshake slot.
  void end_work(const Connection& connection);

  void await_handshake(Connection& connection);
  void await_login(const Connection& connection);
  [[nodiscard]] bool has_handshake_backlog() const { return handshake_queue_.is_long(); }

  // Runs handshakes and logins, for a bounded share of the turn.
  void advance();
  [[nodiscard]] RunTime next_deadline() const;

 private:
  // The background job shares it, and may outlast the connection.
  struct PasswordCheck {
    ConnectionId connection;
    std::string password;
    PasswordVerdict verdict;
    std::atomic<bool> is_done = false;
  };

  [[nodiscard]] bool limits_addresses(ListenerIndex listener) const;
  [[nodiscard]] std::uint64_t hash_of(const Endpoint& remote) const;
  [[nodiscard]] std::string address_limit_text() const;
  [[nodiscard]] FairQueue::Entry entry_of(const Connection& connection) const;
  [[nodiscard]] bool is_costly(ListenerIndex listener) const;
  // Says which limit keeps out a new connection. Empty if none does.
  [[nodiscard]] std::string why_no_slot(ListenerIndex listener);
  [[nodiscard]] Connection* pick_eviction_victim(ListenerIndex listener, const Endpoint& remote);
  void refuse(const Endpoint& remote, std::string_view why);
  [[nodiscard]] std::size_t steps_for_turn();
  void run_handshakes();
  [[nodiscard]] bool start_handshake();
  void run_logins();
  void start_check(Connection& connection);
  void finish_check();
  [[nodiscard]] bool has_login_work() const;

  ShardContext& context_;
  FlowControl& flow_control_;
  MemoryBudget& memory_budget_;
  Authenticator& authenticator_;
  ConnectionHandler& connection_handler_;
  Transport& transport_;
  FairQueue unauthenticated_;         // Every connection that has not logged in.
  FairQueue handshakes_in_progress_;  // Those of them with a TLS handshake in progress.
  AdmissionQueue handshake_queue_;
  AdmissionQueue login_queue_;
  RingQueue<ConnectionId> handshakes_to_continue_;
  std::shared_ptr<PasswordCheck> check_;  // Queued logins wait until it finishes.
  unsigned steps_ = 0;
  std::uint64_t messages_seen_ = 0;
  bool skipped_last_turn_ = false;
  RunTime retry_handshakes_at_;
};

}  // namespace ternmq::broker
