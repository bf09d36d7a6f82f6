// The least that a broker on io_uring must do under ternmq-load: the same receives and sends, and nothing else.
// It has no TLS, sessions, access rules or limits, and takes each publisher's first topic for all its messages.
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <cstdio>
#include <deque>

#include "base/text.hpp"
#include "daemon/io/uring.hpp"
#include "daemon/os/descriptor.hpp"
#include "daemon/os/process.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/reader.hpp"
#include "relay/routes.hpp"

namespace ternmq::relay {
namespace {

using mqtt::PacketType;

enum class Operation : std::uint8_t { accept, receive, send };

struct Stream {
  explicit Stream(BlockPool* pool) : input(pool), output(pool), sending(pool) {}

  Buffer input;
  Buffer output;
  Buffer sending;
  Route* route = nullptr;
  mqtt::Version version = mqtt::Version::v311;
  bool has_ended = false;
};

class Relay : Pinned {
 public:
  Relay(host::Uring& uring, int listener) : uring_(uring), listener_(listener) {}

  [[noreturn]] void run() {
    accept();
    for (;;) {
      uring_.submit_and_wait(Duration::max());
      uring_.reap(uring_.ready_count(), [&](std::uint64_t tag, int result, bool is_last, Bytes bytes) {
        const auto socket = static_cast<int>(tag >> 8);
        switch (static_cast<Operation>(tag & 0xFF)) {
          case Operation::accept:
            on_accept(result);
            break;
          case Operation::receive:
            on_receive(socket, result, is_last, bytes);
            break;
          case Operation::send:
            on_send(socket, result);
            break;
        }
      });
      for (const int socket : to_flush_) {
        flush(socket);
      }
      to_flush_.clear();
    }
  }

 private:
  static std::uint64_t tag_of(Operation operation, int socket) {
    return static_cast<std::uint64_t>(socket) << 8 | std::to_underlying(operation);
  }

  void accept() { uring_.accept(tag_of(Operation::accept, 0), listener_); }

  void on_accept(int socket) {
    accept();
    while (std::ssize(streams_) <= socket) {
      streams_.emplace_back(&pool_);
    }
    if (socket >= 0) {
      streams_[socket] = Stream(&pool_);
      uring_.receive(tag_of(Operation::receive, socket), socket);
    }
  }

  void on_receive(int socket, int result, bool is_last, Bytes bytes) {
    Buffer& input = streams_[socket].input;
    if (input.empty()) {
      input.append(bytes.subspan(consume(socket, bytes)));
    } else {
      input.append(bytes);
      input.drop_front(consume(socket, input.bytes()));
    }
    if (is_last && (result > 0 || result == -ENOBUFS)) {
      uring_.receive(tag_of(Operation::receive, socket), socket);
    } else if (is_last) {
      streams_[socket].has_ended = true;
      to_flush_.push_back(socket);
    }
  }

  void on_send(int socket, int result) {
    Stream& stream = streams_[socket];
    stream.sending.drop_front(result > 0 ? result : stream.sending.size());
    if (stream.sending.empty()) {
      flush(socket);
    } else {
      uring_.send(tag_of(Operation::send, socket), socket, stream.sending.bytes());
    }
  }

  void flush(int socket) {
    Stream& stream = streams_[socket];
    if (stream.sending.empty() && !stream.output.empty()) {
      stream.sending = stream.output.take();
      uring_.send(tag_of(Operation::send, socket), socket, stream.sending.bytes());
    } else if (stream.sending.empty() && std::exchange(stream.has_ended, false)) {
      ::close(socket);
    }
  }

  Buffer& output(int socket) {
    if (streams_[socket].output.empty()) {
      to_flush_.push_back(socket);
    }
    return streams_[socket].output;
  }

  std::size_t consume(int socket, Bytes bytes) {
    std::size_t used = 0;
    for (;;) {
      const auto frame = mqtt::next_frame(bytes.subspan(used), SIZE_MAX);
      if (!frame || frame->empty()) {
        return used;
      }
      used += frame->whole.size();
      if (frame->type() == PacketType::publish) {
        on_publish(socket, *frame);
      } else if (frame->type() != PacketType::puback) {
        on_other_packet(socket, *frame);
      }
    }
  }

  // The packet goes on unchanged, with the publisher's packet id. ternmq-load accepts that.
  void on_publish(int socket, const mqtt::Frame& frame) {
    Stream& stream = streams_[socket];
    mqtt::Reader in(frame.body());
    const Bytes topic = in.take(in.u16());
    Route* const route = stream.route = stream.route != nullptr ? stream.route : routes_.find(to_text(topic));
    if (route != nullptr && route->is_shared) {
      output(route->sockets[route->next_member++ % route->sockets.size()]).append(frame.whole);
    } else if (route != nullptr) {
      for (const int subscriber : route->sockets) {
        output(subscriber).append(frame.whole);
      }
    }
    if (frame.flags() != 0) {
      mqtt::encode_acknowledgement(output(socket), stream.version, {.id = in.packet_id()});
    }
  }

  void on_other_packet(int socket, const mqtt::Frame& frame) {
    mqtt::Version& version = streams_[socket].version;
    if (frame.type() == PacketType::connect) {
      version = mqtt::parse_protocol(frame).value_or(mqtt::Protocol{}).version;
      std::ignore = mqtt::encode_connack(output(socket), {version}, {});
    } else if (frame.type() == PacketType::subscribe) {
      const mqtt::Subscribe packet = mqtt::parse_subscribe(frame, version).value_or(mqtt::Subscribe{});
      std::vector<mqtt::Reason> granted;
      for (const mqtt::SubscriptionRequest& request : packet.requests) {
        routes_.add(request.filter, socket);
        granted.push_back(static_cast<mqtt::Reason>(request.options.qos));
      }
      std::ignore = mqtt::encode_suback(output(socket), {version}, PacketType::suback, packet.id, granted);
    } else if (frame.type() == PacketType::disconnect) {
      ::shutdown(socket, SHUT_RDWR);
    }
  }

  host::Uring& uring_;
  int listener_;
  BlockPool pool_;
  std::deque<Stream> streams_;  // By descriptor.
  std::vector<int> to_flush_;
  Routes routes_;
};

int serve(const char* host, std::uint16_t port) {
  const host::Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  const int on = 1;
  if (inet_pton(AF_INET, host, &address.sin_addr) != 1 ||
      setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    fmt::print(stderr, "ternmq-relay: cannot listen on {}:{}\n", host, port);
    return 1;
  }
  host::raise_open_file_limit();
  host::Uring uring;
  if (const int error = uring.open(8 * mib)) {
    fmt::print(stderr, "ternmq-relay: io_uring is not available: {}\n", host::error_text(error));
    return 1;
  }
  uring.claim();
  Relay(uring, listener.get()).run();
}

}  // namespace
}  // namespace ternmq::relay

int main(int argc, char** argv) {
  const auto port = argc == 3 ? ternmq::parse_number<std::uint16_t>(argv[2]) : std::nullopt;
  if (!port) {
    std::fputs("usage: ternmq-relay IPV4_ADDRESS PORT\n", stderr);
    return 2;
  }
  return ternmq::relay::serve(argv[1], *port);
}
