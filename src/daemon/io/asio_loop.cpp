// The event loop on Boost.Asio, for machines that forbid io_uring. It waits for readiness, and reads into one buffer.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>

#include "daemon/io/event_loop.hpp"

namespace ternmq::host {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Watched = asio::posix::stream_descriptor;

// Handlers keep an Id, so one that runs after the stream is gone finds nothing.
struct Channel {
  Channel(Id<Channel> its_id, asio::io_context& context, int socket) : id(its_id), watched(context, socket) {}

  Id<Channel> id;
  Watched watched;
  ConnectionId connection;
  Buffer sending;
  bool is_sending = false;
  bool awaits_input = false;
  bool is_paused = false;
  bool has_ended = false;
  bool is_detaching = false;
};

class AsioLoop final : public EventLoop {
 public:
  using EventLoop::EventLoop;

  void take_turns(broker::Shard& shard) override {
    shard_ = &shard;
    wake_event_.assign(fcntl(loop_deps_.wake_events[index_].get(), F_DUPFD_CLOEXEC, 0));
    await_wake_event();
    for (const Port& port : loop_deps_.ports) {
      const int socket = port.sockets[index_].get();
      fcntl(socket, F_SETFL, O_NONBLOCK);
      acceptors_.emplace_back(AcceptThrottle(port, index_), Watched(context_, fcntl(socket, F_DUPFD_CLOEXEC, 0)));
    }
    while (!shard.has_stopped()) {
      const Now now = read_clocks();
      shard.begin_turn(now);
      const RunTime shards_deadline = shard.end_turn();
      const RunTime deadline = std::min(shards_deadline, update_accepting(now.run, shards_deadline <= now.run));
      if (deadline > now.run && !shard.has_stopped() && shard.may_sleep()) {
        wake_by(deadline, now.run);
        context_.run_one();
      }
      for (int events = 0; events < events_per_turn && context_.poll_one() != 0; ++events) {
      }
    }
  }

  void send(Socket socket, Buffer bytes) override {
    Channel& stream = stream_of(socket);
    stream.sending = std::move(bytes);
    stream.is_sending = true;
    send_rest(stream);
  }

  void finish_sending(Socket socket) override { ::shutdown(stream_of(socket).watched.native_handle(), SHUT_WR); }
  void pause(Socket socket) override { stream_of(socket).is_paused = true; }

  void resume(Socket socket) override {
    stream_of(socket).is_paused = false;
    await_input(stream_of(socket));
  }

  void close(Socket socket) override { streams_.destroy(stream_of(socket).id); }

  void detach(Socket socket) override {
    Channel& stream = stream_of(socket);
    stream.is_detaching = true;
    asio::post(context_, on(stream, [this](Channel& it) { finish_detaching(it); }));
  }

  Socket adopt(DetachedSocket socket, ConnectionId connection) override {
    Channel& stream = streams_.create(context_, static_cast<int>(socket));
    stream.connection = connection;
    await_input(stream);
    return Socket{stream.id.slot};
  }

 private:
  static constexpr int events_per_turn = 64;

  struct Acceptor {
    AcceptThrottle throttle;
    Watched watched;
    RunTime backoff_until;
    bool is_waiting = false;
  };

  template <typename Act>
  struct Handler {
    AsioLoop* loop;
    Id<Channel> id;
    Act act;

    void operator()(const error_code& /*error*/ = {}) const {
      if (Channel* const stream = loop->streams_.find(id)) {
        loop->shard_->begin_turn(read_clocks());
        act(*stream);
      }
    }
  };

  template <typename Act>
  Handler<Act> on(const Channel& stream, Act act) {
    return {this, stream.id, act};
  }

  Channel& stream_of(Socket socket) { return *streams_.at(static_cast<std::uint32_t>(socket)); }

  // A timer, because run_one_for would wake every second.
  void wake_by(RunTime deadline, RunTime now) {
    if (deadline < alarm_at_) {
      alarm_at_ = deadline;
      alarm_.expires_after(deadline - now);
      alarm_.async_wait([this](const error_code& error) { alarm_at_ = error ? alarm_at_ : never; });
    }
  }

  void await_wake_event() {
    wake_event_.async_wait(Watched::wait_read, [this](const error_code& /*error*/) {
      eventfd_t count = 0;
      eventfd_read(wake_event_.native_handle(), &count);
      await_wake_event();
      shard_->begin_turn(read_clocks());
      if (loop_deps_.is_stopping.load()) {
        shard_->stop();
      }
      for (Dialer::DialResult& outcome : dialer_.take_outcomes()) {
        if (outcome.socket) {
          offer(outcome.socket.release(), [&](Socket it) { return shard_->on_dialed(outcome.id, outcome.remote, it); });
        } else {
          shard_->on_dial_failed(outcome.id, outcome.failure);
        }
      }
    });
  }

  // Closes the stream unless the shard takes it.
  template <typename Take>
  void offer(int socket, Take take) {
    Channel& stream = streams_.create(context_, socket);
    if (const std::optional<ConnectionId> connection = take(Socket{stream.id.slot})) {
      stream.connection = *connection;
      await_input(stream);
    } else {
      streams_.destroy(stream.id);
    }
  }

  // Starts or pauses accepting on each listener. Returns when to call it again.
  RunTime update_accepting(RunTime now, bool has_work) {
    RunTime due = never;
    for (Acceptor& it : acceptors_) {
      const bool is_backing_off = now < it.backoff_until;
      due = std::min({due, it.throttle.end_turn(*shard_, now, has_work), is_backing_off ? it.backoff_until : never});
      if (it.throttle.is_open() && !is_backing_off && !std::exchange(it.is_waiting, true)) {
        it.watched.async_wait(Watched::wait_read, [this, &it](const error_code& /*error*/) { accept(it); });
      }
    }
    return due;
  }

  void accept(Acceptor& acceptor) {
    const Now now = read_clocks();
    shard_->begin_turn(now);
    acceptor.is_waiting = false;
    for (int count = 0; count < events_per_turn && acceptor.throttle.is_open(); ++count) {
      const int socket = accept4(acceptor.watched.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
      if (socket < 0) {
        acceptor.backoff_until = must_back_off_after(errno) ? now.run + accept_backoff : now.run;
        return;
      }
      offer(socket, [&](Socket it) { return acceptor.throttle.admit(*shard_, socket, it); });
    }
  }

  static bool wants_input(const Channel& stream) {
    return !stream.is_paused && !stream.has_ended && !stream.is_detaching;
  }

  void await_input(Channel& stream) {
    if (wants_input(stream) && !std::exchange(stream.awaits_input, true)) {
      stream.watched.async_wait(Watched::wait_read, on(stream, [this](Channel& it) { receive(it); }));
    }
  }

  void receive(Channel& stream) {
    stream.awaits_input = false;
    if (!wants_input(stream)) {
      return;
    }
    const ssize_t size = ::recv(stream.watched.native_handle(), input_.data(), input_.size(), MSG_DONTWAIT);
    if (size > 0) {
      shard_->on_received(stream.connection, Bytes(input_).first(static_cast<std::size_t>(size)));
    } else if (size == 0 || errno != EAGAIN) {
      stream.has_ended = true;
      shard_->on_receiving_ended(stream.connection);
    }
    await_input(stream);
  }

  void send_rest(Channel& stream) {
    const Bytes rest = stream.sending.bytes();
    const ssize_t size = ::send(stream.watched.native_handle(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    const bool has_failed = size < 0 && errno != EAGAIN;
    stream.sending.drop_front(has_failed ? rest.size() : static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    if (!stream.sending.empty()) {
      stream.watched.async_wait(Watched::wait_write, on(stream, [this](Channel& it) { send_rest(it); }));
      return;
    }
    asio::post(context_, on(stream, [this, has_failed](Channel& it) {
                 it.is_sending = false;
                 shard_->on_sent(it.connection, !has_failed);
                 finish_detaching(it);
               }));
  }

  void finish_detaching(Channel& stream) {
    if (stream.is_detaching && !stream.is_sending) {
      const ConnectionId connection = stream.connection;
      const DetachedSocket socket{static_cast<std::uint64_t>(stream.watched.release())};
      streams_.destroy(stream.id);
      shard_->on_detached(connection, socket);
    }
  }

  broker::Shard* shard_ = nullptr;
  asio::io_context context_{1};
  Watched wake_event_{context_};
  asio::steady_timer alarm_{context_};
  RunTime alarm_at_ = never;
  std::deque<Acceptor> acceptors_;
  Slab<Channel> streams_;
  std::array<std::uint8_t, 64 * kib> input_{};
};

}  // namespace

std::unique_ptr<EventLoop> make_asio_loop(const LoopDeps& loop_deps, ShardIndex index) {
  return std::make_unique<AsioLoop>(loop_deps, index);
}

}  // namespace ternmq::host
