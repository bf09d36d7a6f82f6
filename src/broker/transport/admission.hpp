// Admission control: who gets in, whose handshake or login comes next, and who gives way when there is no room.
#pragma once
#include <atomic>
#include <memory>

#include "base/pinned.hpp"
#include "base/ring_queue.hpp"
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

  // These three change nothing but the log, since a SYN can be forged.
  [[nodiscard]] bool admits(ListenerIndex listener, const Endpoint& remote);
  [[nodiscard]] bool is_crowded(ListenerIndex listener) const;
  [[nodiscard]] bool has_had_its_share(ListenerIndex listener, const Endpoint& remote);

  // Takes a place in the quotas, if need be from a connection that has not logged in.
  [[nodiscard]] bool take_place(ListenerIndex listener, const Endpoint& remote);
  void enter(const Connection& connection) { strangers_.push(entry_of(connection)); }
  // It has logged in, or is gone.
  void leave(const Connection& connection);
  // It needs no more work.
  void end_work(const Connection& connection);

  void await_handshake(Connection& connection);
  void await_login(const Connection& connection);
  [[nodiscard]] bool has_line_of_handshakes() const { return hellos_.is_long(); }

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

  [[nodiscard]] FairQueue::Entry entry_of(const Connection& connection) const;
  [[nodiscard]] bool is_costly(ListenerIndex listener) const;
  // Empty if there is room.
  [[nodiscard]] std::string want_of_room(ListenerIndex listener);
  [[nodiscard]] Connection* stranger_to_evict(ListenerIndex listener, const Endpoint& remote);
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
  FairQueue strangers_;  // All who have not logged in.
  FairQueue shaking_;    // Those among them who hold the TLS library's state.
  AdmissionQueue hellos_;
  AdmissionQueue logins_;
  RingQueue<ConnectionId> finishing_;
  std::shared_ptr<PasswordCheck> check_;  // The line of logins waits for it.
  unsigned steps_ = 0;
  std::uint64_t messages_seen_ = 0;
  bool has_given_way_ = false;
  RunTime try_hellos_at_;
};

}  // namespace ternmq::broker
