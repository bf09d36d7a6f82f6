// The event loop on io_uring: multishot receive, and one system call a turn.
#include <sys/prctl.h>
#include <sys/socket.h>

#include <thread>

#include "base/containers/ring_queue.hpp"
#include "daemon/io/event_loop.hpp"
#include "daemon/io/uring.hpp"
#include "daemon/io/wake_coalescer.hpp"

namespace ternmq::host {
namespace {

enum class Operation : std::uint8_t { cancel, wake_event, accept, receive, send };

struct Send {
  Send(Id<Send> its_id, Buffer its_bytes) : id(its_id), bytes(std::move(its_bytes)) {}

  Id<Send> id;
  Buffer bytes;
};

// Lives until the kernel has completed its last operation, which can be after the shard has closed it.
struct Stream {
  Stream(Id<Stream> its_id, int socket) : id(its_id), descriptor(socket) {}

  Id<Stream> id;
  Descriptor descriptor;
  ConnectionId connection;
  bool is_receiving : 1 = false;
  bool is_cancelling : 1 = false;
  bool is_paused : 1 = false;
  bool has_ended : 1 = false;
  bool is_detaching : 1 = false;
  bool is_closed : 1 = false;
  Send* sending = nullptr;
};

struct AcceptState {
  AcceptThrottle throttle;
  RunTime backoff_until;
  int accepts_under_way = 0;
  bool is_cancelling = false;
};

// A multishot accept would drain the whole backlog, so a flood would make each turn longer than the last.
constexpr int accepts_per_turn = 16;

// The generation keeps a late cancel from hitting the slot's next stream.
std::uint64_t tag_of(Operation operation, std::uint32_t slot, std::uint32_t generation = 0) {
  return std::uint64_t{slot} << 32 | generation << 3 | static_cast<unsigned>(operation);
}
std::uint64_t tag_of(Operation operation, const Stream& stream) {
  return tag_of(operation, stream.id.slot, stream.id.generation);
}
Operation operation_of(std::uint64_t tag) { return static_cast<Operation>(tag & 7); }
std::uint32_t slot_of(std::uint64_t tag) { return static_cast<std::uint32_t>(tag >> 32); }

class UringLoop final : public EventLoop {
 public:
  using EventLoop::EventLoop;

  [[nodiscard]] int open() { return uring_.open(loop_deps_.receive_bytes); }

  void take_turns(broker::Shard& shard) override {
    shard_ = &shard;
    uring_.claim();
    prctl(PR_SET_TIMERSLACK, 1000);  // The default of 50 us would double a pause.
    await_wake_event();
    for (const Port& port : loop_deps_.ports) {
      accept_states_.push_back({AcceptThrottle(port, index_)});
    }
    while (!shard.has_stopped() || streams_.size() != 0) {
      const Now now = read_clocks();
      shard.begin_turn(now);
      complete_ready();
      settle_waiting_streams();
      const RunTime shards_deadline = shard.end_turn();
      const RunTime deadline = std::min(shards_deadline, update_accepting(now.run, shards_deadline <= now.run));
      const bool is_done = shard.has_stopped() && streams_.size() == 0;
      const bool is_busy = deadline <= now.run || !to_settle_.empty() || is_done;
      if (coalescer_.wants_pause(now.run, std::exchange(received_bytes_, 0)) && !is_busy) {
        gather_until(now.run + coalescer_.pause);
      } else if (is_busy || !shard.may_sleep()) {
        uring_.submit_and_wait({});
      } else {
        uring_.submit_and_wait(deadline == never ? Duration::max() : deadline - now.run);
      }
    }
  }

  void send(Socket socket, Buffer bytes) override {
    Stream& stream = stream_of(socket);
    stream.sending = &sends_.create(std::move(bytes));
    send_rest(stream);
  }

  void finish_sending(Socket socket) override { ::shutdown(stream_of(socket).descriptor.get(), SHUT_WR); }

  void pause(Socket socket) override {
    stream_of(socket).is_paused = true;
    update_receiving(stream_of(socket));
  }

  void resume(Socket socket) override {
    stream_of(socket).is_paused = false;
    update_receiving(stream_of(socket));
  }

  void close(Socket socket) override {
    Stream& stream = stream_of(socket);
    stream.is_closed = true;
    if (stream.sending != nullptr) {
      cancel(tag_of(Operation::send, stream));
    }
    settle(stream);
  }

  void detach(Socket socket) override {
    Stream& stream = stream_of(socket);
    stream.is_detaching = true;
    settle_later(stream);
  }

  Socket adopt(DetachedSocket socket, ConnectionId connection) override {
    Stream& stream = streams_.create(static_cast<int>(socket));
    stream.connection = connection;
    update_receiving(stream);
    return Socket{stream.id.slot};
  }

 private:
  Stream& stream_of(Socket socket) { return *streams_.at(static_cast<std::uint32_t>(socket)); }

  // The turn's own work counts towards the pause, so a loop that is busy anyway does not sleep.
  void gather_until(RunTime end) {
    uring_.submit();
    std::this_thread::sleep_for(end - read_clocks().run);
    uring_.submit_and_wait({});
  }

  void await_wake_event() {
    uring_.read(tag_of(Operation::wake_event, 0), loop_deps_.wake_events[index_].get(), wake_event_count_);
  }

  // Starts or cancels accepts on each listener. Returns when to call it again.
  RunTime update_accepting(RunTime now, bool has_work) {
    RunTime due = never;
    for (std::uint32_t port = 0; port < accept_states_.size(); ++port) {
      AcceptState& it = accept_states_[port];
      const bool is_backing_off = now < it.backoff_until;
      due = std::min({due, it.throttle.end_turn(*shard_, now, has_work), is_backing_off ? it.backoff_until : never});
      const bool should_accept = it.throttle.is_open() && !is_backing_off;
      for (; should_accept && it.accepts_under_way < accepts_per_turn; ++it.accepts_under_way) {
        uring_.accept(tag_of(Operation::accept, port), it.throttle.socket());
      }
      if (!should_accept && it.accepts_under_way != 0 && !it.is_cancelling) {
        cancel(tag_of(Operation::accept, port), IORING_ASYNC_CANCEL_ALL);
      }
      it.is_cancelling = !should_accept;
    }
    return due;
  }

  void cancel(std::uint64_t tag, int flags = 0) { uring_.cancel(tag_of(Operation::cancel, 0), tag, flags); }

  void send_rest(Stream& stream) {
    uring_.send(tag_of(Operation::send, stream), stream.descriptor.get(), stream.sending->bytes.bytes());
  }

  // A cancelled multishot receive can still deliver data. The next may start only after its final completion.
  void update_receiving(Stream& stream) {
    const bool should_receive = !stream.is_paused && !stream.has_ended && !stream.is_detaching && !stream.is_closed;
    if (should_receive && !stream.is_receiving) {
      stream.is_receiving = true;
      uring_.receive(tag_of(Operation::receive, stream), stream.descriptor.get());
    } else if (!should_receive && stream.is_receiving && !stream.is_cancelling) {
      stream.is_cancelling = true;
      cancel(tag_of(Operation::receive, stream));
    }
  }

  // Starts or stops receiving. Frees a closed or detaching stream once it has no operation in flight.
  void settle(Stream& stream) {
    update_receiving(stream);
    if ((!stream.is_closed && !stream.is_detaching) || stream.is_receiving || stream.sending != nullptr) {
      return;
    }
    const ConnectionId connection = stream.connection;
    const int detached = stream.is_closed ? -1 : stream.descriptor.release();
    streams_.destroy(stream.id);
    if (detached >= 0) {
      shard_->on_detached(connection, DetachedSocket{static_cast<std::uint64_t>(detached)});
    }
  }

  void settle_later(const Stream& stream) { to_settle_.push_back(stream.id); }

  // At most one stream per receive buffer, or the streams that got ENOBUFS would exhaust them again in every turn.
  void settle_waiting_streams() {
    for (unsigned count = 0; count < Uring::buffer_count && !to_settle_.empty(); ++count) {
      if (Stream* const stream = streams_.find(to_settle_.pop_front())) {
        settle(*stream);
      }
    }
  }

  // In groups, so that the cache misses of their connections overlap.
  void complete_ready() {
    std::array<ConnectionId, 16> receivers;
    for (unsigned left = uring_.ready_count(); left > 0;) {
      const unsigned count = std::min<unsigned>(left, receivers.size());
      std::size_t receiver_count = 0;
      for (unsigned index = 0; index < count; ++index) {
        if (const std::uint64_t tag = uring_.ready_tag(index); operation_of(tag) == Operation::receive) {
          receivers[receiver_count++] = streams_.at(slot_of(tag))->connection;
        }
      }
      if (receiver_count > 1) {
        shard_->expect_input(std::span(receivers).first(receiver_count));
      }
      uring_.reap(count, [&](std::uint64_t tag, int result, bool is_last, Bytes bytes) {
        complete(tag, result, is_last, bytes);
      });
      left -= count;
    }
  }

  void complete(std::uint64_t tag, int result, bool is_last, Bytes bytes) {
    const std::uint32_t slot = slot_of(tag);
    switch (operation_of(tag)) {
      case Operation::cancel:
        break;
      case Operation::wake_event:
        await_wake_event();
        if (loop_deps_.is_stopping.load()) {
          shard_->stop();
        }
        take_dialed();
        break;
      case Operation::accept:
        on_accept(accept_states_[slot], result);
        break;
      case Operation::receive:
        on_receive(*streams_.at(slot), result, is_last, bytes);
        break;
      case Operation::send:
        on_send(*streams_.at(slot), result);
        break;
    }
  }

  // Closes the stream unless the shard takes it.
  template <typename Take>
  void offer(int socket, Take take) {
    Stream& stream = streams_.create(socket);
    const std::optional<ConnectionId> connection = take(Socket{stream.id.slot});
    stream.connection = connection.value_or(ConnectionId{});
    stream.is_closed = !connection;
    settle(stream);
  }

  void take_dialed() {
    for (Dialer::DialResult& outcome : dialer_.take_outcomes()) {
      if (outcome.socket) {
        offer(outcome.socket.release(), [&](Socket it) { return shard_->on_dialed(outcome.id, outcome.remote, it); });
      } else {
        shard_->on_dial_failed(outcome.id, outcome.failure);
      }
    }
  }

  void on_accept(AcceptState& accept_state, int result) {
    --accept_state.accepts_under_way;
    if (result >= 0) {
      offer(result, [&](Socket socket) { return accept_state.throttle.admit(*shard_, result, socket); });
    } else if (result != -ECANCELED && must_back_off_after(-result)) {
      accept_state.backoff_until = read_clocks().run + accept_backoff;
    }
  }

  void on_receive(Stream& stream, int result, bool is_last, Bytes bytes) {
    // Running out of buffers or being cancelled ends the request, but not the stream.
    stream.has_ended = result == 0 || (result < 0 && result != -ENOBUFS && result != -ECANCELED);
    if (!stream.is_closed && !bytes.empty()) {
      received_bytes_ += bytes.size();
      shard_->on_received(stream.connection, bytes);
    } else if (!stream.is_closed && stream.has_ended) {
      shard_->on_receiving_ended(stream.connection);
    }
    if (is_last) {
      stream.is_receiving = stream.is_cancelling = false;
      if (result == -ENOBUFS) {
        settle_later(stream);
      } else {
        settle(stream);
      }
    }
  }

  void on_send(Stream& stream, int result) {
    if (Buffer& bytes = stream.sending->bytes; result > 0 && !stream.is_closed && std::cmp_less(result, bytes.size())) {
      bytes.drop_front(static_cast<std::size_t>(result));
      send_rest(stream);
      return;
    }
    sends_.destroy(std::exchange(stream.sending, nullptr)->id);
    if (!stream.is_closed) {
      shard_->on_sent(stream.connection, result > 0);
    }
    settle(stream);
  }

  broker::Shard* shard_ = nullptr;
  Slab<Stream> streams_;
  Slab<Send> sends_;
  RingQueue<Id<Stream>> to_settle_;
  std::vector<AcceptState> accept_states_;
  std::uint64_t wake_event_count_ = 0;
  std::size_t received_bytes_ = 0;  // In this turn.
  WakeCoalescer coalescer_{loop_deps_.gather_time};
  Uring uring_;
};

}  // namespace

std::expected<std::unique_ptr<EventLoop>, std::string> make_uring_loop(const LoopDeps& loop_deps, ShardIndex index) {
  auto loop = std::make_unique<UringLoop>(loop_deps, index);
  if (const int error = loop->open()) {
    return std::unexpected(error == EINVAL ? "it needs Linux 6.1 or later" : error_text(error));
  }
  return loop;
}

}  // namespace ternmq::host
