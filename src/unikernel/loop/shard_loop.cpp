#include "unikernel/loop/shard_loop.hpp"

#include <algorithm>
#include <bit>

#include "broker/shard.hpp"
#include "config/validate/networking.hpp"
#include "tls/openssl_crypto.hpp"
#include "unikernel/loop/entropy.hpp"
#include "unikernel/loop/memory_plan.hpp"
#include "unikernel/loop/poll_window.hpp"
#include "unikernel/loop/status.hpp"
#include "unikernel/loop/wall_clock.hpp"
#include "unikernel/runtime/allocation.hpp"
#include "unikernel/storage/worker_handoff.hpp"
#include "unikernel/sys/image_config.hpp"
#include "unikernel/sys/kernel.hpp"
#include "unikernel/sys/sliced_job.hpp"

namespace ternmq::unikernel {
namespace {

using namespace std::chrono_literals;

constexpr int frames_per_turn = 128;
// How often to poll for events without an interrupt: frames on a NIC without MSI, and room in a transmit ring that has
// long been full.
constexpr Duration poll_period = 1ms;
// The broker's timers count seconds. Rounding deadlines up to this grid makes many clients' keep-alives cost a few
// wake-ups a second, not one each.
constexpr auto timer_grid = 250ms;
constexpr Duration link_check_period = 100ms;

net::Handle handle_of(Socket socket) { return net::Handle{std::to_underlying(socket)}; }
Socket socket_of(net::Handle handle) { return Socket{std::to_underlying(handle)}; }
ConnectionId id_of(net::Tag tag) { return std::bit_cast<ConnectionId>(tag); }
Endpoint remote_of(const net::Flow& flow) { return {net::to_address(flow.remote), flow.remote_port}; }

net::Settings settings_for(const SharedMachineState& machine_state, ShardIndex index) {
  net::Settings settings = machine_state.network;
  settings.is_first = index == 0;
  return settings;
}

std::vector<ListenerIndex> listeners_on(const config::Config& config, const net::Ip& own) {
  std::vector<ListenerIndex> open;
  for (std::size_t listener = 0; own != net::Ip{} && listener < config.listeners.size(); ++listener) {
    if (config::listens_on(config.listeners[listener], net::to_address(own))) {
      open.push_back(static_cast<ListenerIndex>(listener));
    }
  }
  return open;
}

class ShardLoop final : public Machine, public net::StackHandler, public net::Nic {
 public:
  ShardLoop(SharedMachineState& machine_state, ShardIndex index)
      : machine_state_(machine_state),
        index_(index),
        receiving_(machine_state.nic.receive_queue(index)),
        transmitting_(machine_state.nic.transmit_queue(index)),
        digest_(machine_state.digest_key),
        now_(kernel::run_time()),
        status_(index, machine_state.log, now_),
        crypto_(tls::make_crypto(*machine_state.shared.first_setup, has_room_for_handshake)),
        shard_(machine_state.shared, index, *this, *crypto_, machine_state.log),
        stack_(settings_for(machine_state, index), *this, *this, machine_state.log),
        wall_clock_(machine_state.config.time, index == 0, stack_, machine_state.log) {}

  [[noreturn]] void run() {
    for (;;) {
      const RunTime deadline = take_turn();
      tell_watchdog();
      if (std::exchange(was_busy_, false) || deadline <= now_) {
        poll_window_.on_work(now_);
      } else if ((poll_window_.has_ended(now_) && !always_polls_) || worker_needs_this_cpu()) {
        sleep_until(deadline);
      } else {
        poll_window_.on_polled();
        processor::relax();
      }
    }
  }

 private:
  RunTime take_turn() {
    if (background_.is_running()) {
      background_.run_slice();
      was_busy_ = true;
    }
    now_ = std::max(now_, kernel::run_time());
    was_busy_ |= runs_storage() && machine_state_.fibers.run_ready(now_);
    wall_clock_.begin_turn(now_, machine_state_.shared.time_floor.load(std::memory_order_relaxed));
    shard_.begin_turn(kernel::clocks_at(now_));
    stack_.begin_turn(now_);
    follow_address();
    receive_frames();
    stack_.advance();
    const RunTime stop_deadline = machine_state_.supervisor.is_stopping() ? stop() : never;
    const RunTime shard_deadline = shard_.end_turn();
    const RunTime clock_deadline = wall_clock_.end_turn(shared_version_ != 0);
    const RunTime stack_deadline = stack_.flush();
    if (std::exchange(has_unsent_, false)) {
      transmitting_.send_added();
      last_transmitted_ = now_;
    }
    const RunTime address_deadline = index_ == 0 ? share_address() : never;
    if (status_.next_deadline() <= now_) {
      status_.report(now_, stack_.counters(), machine_state_.steering.dropped_frames());
    }
    machine_state_.log.write_some(now_);
    return std::min({on_grid(shard_deadline), stack_deadline, address_deadline, clock_deadline, stop_deadline,
                     nic_deadline(), status_.next_deadline(), machine_state_.log.next_deadline(),
                     runs_storage() ? machine_state_.fibers.next_deadline() : never});
  }

  void tell_watchdog() const {
    volatile abi::ThreadHeader& header = *processor::thread_header();
    const std::uint64_t turns = machine_state_.shared.counters[index_].turns.read();
    header.turns = turns;
    header.hang_limit_s = turns != 0 ? machine_state_.config.server.watchdog_s : 0;
  }

  RunTime stop() {
    shard_.stop();
    if (shard_.has_stopped() && !std::exchange(has_stopped_, true)) {
      machine_state_.supervisor.note_shard_stopped();
    }
    return index_ == 0 ? machine_state_.supervisor.restart_when_stopped(now_) : now_ + link_check_period;
  }

  [[nodiscard]] bool runs_storage() const { return index_ == 0 && machine_state_.storage != nullptr; }

  [[nodiscard]] bool worker_needs_this_cpu() const {
    return machine_state_.storage != nullptr && index_ == kernel::platform().worker_cpu() &&
           window_owner().load(std::memory_order_relaxed) == abi::Program::worker;
  }

  [[nodiscard]] RunTime on_grid(RunTime deadline) const {
    return deadline <= now_ || deadline == never ? deadline
                                                 : deadline + (timer_grid - deadline.time_since_epoch() % timer_grid);
  }

  [[nodiscard]] RunTime nic_deadline() const {
    if (stack_.awaits_ring()) {
      return now_ + std::clamp<Duration>(now_ - last_transmitted_, 50us, poll_period);
    }
    return receiving_ != nullptr && !machine_state_.nic.can_interrupt ? now_ + poll_period : never;
  }

  void receive_frames() {
    FlowSteering& steering = machine_state_.steering;
    was_busy_ |= steering.read_inbox(index_, [&](const net::IncomingFrame& frame) { stack_.receive(frame); });
    if (receiving_ != nullptr && receiving_->has_frame()) {
      was_busy_ = true;
      for (int count = 0; count < frames_per_turn; ++count) {
        const std::optional<net::IncomingFrame> frame = receiving_->next();
        if (!frame) {
          break;
        }
        if (steering.route(index_, *frame)) {
          stack_.receive(*frame);
        }
      }
      receiving_->refill();
      receiving_->decline_interrupts();
    }
    for (std::uint64_t sleepers = steering.take_sleepers(index_); sleepers != 0; sleepers &= sleepers - 1) {
      wake(std::countr_zero(sleepers));
    }
  }

  void sleep_until(RunTime deadline) {
    if (shard_.may_sleep() && machine_state_.steering.may_sleep(index_) &&
        !(runs_storage() && machine_state_.fibers.has_ready()) &&
        (receiving_ == nullptr || receiving_->ask_for_interrupt())) {
      kernel::sleep_until(deadline);
      poll_window_.on_woken(kernel::run_time());
    }
    machine_state_.steering.end_sleep(index_);
    if (receiving_ != nullptr) {
      receiving_->decline_interrupts();
    }
  }

  // Passes new addresses to all shards. It waits while the link is down, so that the machine is not announced as ready.
  RunTime share_address() {
    if (stack_.addresses_version() == shared_version_) {
      return never;
    }
    if (!machine_state_.nic.has_link()) {
      if (!std::exchange(has_warned_of_link_, true)) {
        machine_state_.log.print(LogLevel::warning, "the network card has no link; waiting for one");
      }
      return now_ + link_check_period;
    }
    shared_version_ = stack_.addresses_version();
    machine_state_.address_broadcast.post(stack_.addresses());
    return never;
  }

  void follow_address() {
    const auto addresses = machine_state_.address_broadcast.take_update(index_);
    if (!addresses) {
      return;
    }
    if (index_ != 0) {
      stack_.set_addressing(addresses->v4);
      stack_.set_addressing(addresses->v6);
    }
    for (const net::Scope scope : net::all_scopes) {
      open_listeners_[std::to_underlying(scope)] = listeners_on(machine_state_.config, addresses->own(scope));
    }
    if (runs_storage() && !(listeners_of(net::Scope::ipv4).empty() && listeners_of(net::Scope::ipv6).empty())) {
      machine_state_.storage->note_ready();
    }
  }

  const std::vector<ListenerIndex>& listeners_of(net::Scope scope) const {
    return open_listeners_[std::to_underlying(scope)];
  }

  std::optional<ListenerIndex> listener_of(const net::Flow& flow) const {
    const std::vector<ListenerIndex>& open = listeners_of(flow.remote.scope());
    const auto found = std::ranges::find(open, flow.local_port,
                                         [&](ListenerIndex it) { return machine_state_.config.listeners[it].port; });
    return found == open.end() ? std::nullopt : std::optional(*found);
  }

  // A client that gets a reset retries at once, but one whose SYN is ignored backs off.
  net::Admission admit(const net::Flow& flow) override {
    const auto listener = listener_of(flow);
    if (!listener) {
      // Before this shard knows the address, no port is known to be closed.
      return listeners_of(flow.remote.scope()).empty() ? net::Admission::ignore : net::Admission::reset;
    }
    return shard_.admits(*listener, remote_of(flow)) ? net::Admission::accept : net::Admission::ignore;
  }

  bool has_time_for(const net::Flow& flow) override {
    const auto listener = listener_of(flow);
    return listener && !shard_.is_crowded(*listener) && !shard_.is_source_over_share(*listener, remote_of(flow));
  }

  std::optional<net::Tag> on_accepted(const net::Flow& flow, net::Handle handle) override {
    const auto listener = listener_of(flow);
    const auto id = listener ? shard_.on_accepted(*listener, remote_of(flow), socket_of(handle)) : std::nullopt;
    return id ? std::optional(std::bit_cast<net::Tag>(*id)) : std::nullopt;
  }

  void dial(DialId id, const std::string& host, std::uint16_t port, const std::string& /*source*/) override {
    stack_.dial(net::DialTag{std::to_underlying(id)}, host, port);
  }

  bool may_begin(const net::Flow& flow) override {
    return !listener_of(flow) && machine_state_.steering.may_begin(index_, flow);
  }

  std::optional<net::Tag> on_dialed(net::DialTag dial, const net::Flow& flow, net::Handle handle) override {
    if (net::TimeServer* const server = wall_clock_.server_of(dial)) {
      server->on_dialed(handle);
      return net::TimeClient::tag_of(dial);  // Unique: no ConnectionId has generation 0.
    }
    const auto id = shard_.on_dialed(DialId{std::to_underlying(dial)}, remote_of(flow), socket_of(handle));
    return id ? std::optional(std::bit_cast<net::Tag>(*id)) : std::nullopt;
  }

  void on_dial_failed(net::DialTag dial, std::string_view why) override {
    net::TimeServer* const server = wall_clock_.server_of(dial);
    server != nullptr ? server->on_dial_failed(why) : shard_.on_dial_failed(DialId{std::to_underlying(dial)}, why);
  }

  void on_resolved(net::DialTag dial, const net::Flow& flow) override {
    wall_clock_.server_of(dial)->on_resolved(flow);
  }
  bool on_datagram(const net::Flow& flow, Bytes payload) override { return wall_clock_.on_datagram(flow, payload); }

  void on_received(net::Tag tag, Bytes bytes) override {
    net::TimeServer* const server = wall_clock_.server_of(tag);
    server != nullptr ? server->on_received(bytes) : shard_.on_received(id_of(tag), bytes);
  }

  void on_receiving_ended(net::Tag tag) override {
    net::TimeServer* const server = wall_clock_.server_of(tag);
    server != nullptr ? server->on_receiving_ended() : shard_.on_receiving_ended(id_of(tag));
  }

  void on_sent(net::Tag tag, bool succeeded) override {
    net::TimeServer* const server = wall_clock_.server_of(tag);
    server != nullptr ? server->on_sent() : shard_.on_sent(id_of(tag), succeeded);
  }

  void on_detached(net::Tag tag, std::unique_ptr<net::MovingConnection> connection) override {
    machine_state_.steering.begin_move(connection->flow());
    shard_.on_detached(id_of(tag), DetachedSocket{processor::address_of(connection.release())});
  }

  Socket adopt(DetachedSocket socket, ConnectionId id) override {
    std::unique_ptr<net::MovingConnection> connection(
        processor::at_address<net::MovingConnection>(std::to_underlying(socket)));
    machine_state_.steering.end_move(index_, connection->flow());
    return socket_of(stack_.adopt(std::move(connection), std::bit_cast<net::Tag>(id)));
  }

  void on_adopted_flow_gone(const net::Flow& flow) override { machine_state_.steering.forget(flow); }
  std::uint64_t keyed_digest(Bytes bytes) override { return digest_(bytes); }

  void send(Socket socket, Buffer bytes) override { stack_.send(handle_of(socket), std::move(bytes)); }
  void finish_sending(Socket socket) override { stack_.finish_sending(handle_of(socket)); }
  void pause(Socket socket) override { stack_.pause(handle_of(socket)); }
  void resume(Socket socket) override { stack_.resume(handle_of(socket)); }
  void close(Socket socket) override { stack_.close(handle_of(socket)); }
  void detach(Socket socket) override { stack_.detach(handle_of(socket)); }
  [[nodiscard]] Memory memory() const override {
    return {heap().total_bytes(), heap().total_bytes() - heap().free_bytes()};
  }
  void run_in_background(const std::function<void()>& job) override {
    background_.start(job);
    was_busy_ = true;
  }
  void wake(ShardIndex shard) override { kernel::wake(abi::Program::broker, shard); }

  [[nodiscard]] Capabilities capabilities() const override { return machine_state_.nic.facts; }

  bool transmit(const net::OutgoingFrame& frame) override {
    const bool fits = transmitting_.add(frame);
    has_unsent_ |= fits;
    was_busy_ |= fits;
    return fits;
  }

  SharedMachineState& machine_state_;
  ShardIndex index_;
  ReceiveQueue* receiving_;
  TransmitQueue& transmitting_;
  FlowDigest digest_;
  RunTime now_;
  RunTime last_transmitted_;
  Status status_;
  PollWindow poll_window_;
  bool always_polls_ = boot_option("idle=") == "poll";
  SlicedJob background_;
  bool was_busy_ = false;
  bool has_unsent_ = false;
  bool has_stopped_ = false;
  bool has_warned_of_link_ = false;
  std::uint32_t shared_version_ = 0;
  std::array<std::vector<ListenerIndex>, net::all_scopes.size()> open_listeners_;
  std::unique_ptr<Crypto> crypto_;
  broker::Shard shard_;
  net::Stack stack_;
  WallClock wall_clock_;
};

}  // namespace

void run_shard(SharedMachineState* machine_state) {
  if (kernel::this_cpu() != 0) {  // CPU 0 did this before its fibers started.
    renew_stack_canary();
  }
  std::make_unique<ShardLoop>(*machine_state, kernel::this_cpu())->run();
}

}  // namespace ternmq::unikernel
