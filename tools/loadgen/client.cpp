#include "loadgen/client.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>

#include "loadgen/tls_client.hpp"
#include "loadgen/websocket_client.hpp"
#include "mqtt/reader.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::load {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

struct Loop::State {
  const Target& target;
  std::uint32_t dials_left;
  BlockPool pool{};
  std::optional<TlsContext> tls;
  std::string negotiated;
  std::vector<tcp::endpoint> endpoints;
  std::vector<asio::ip::address> sources;
  std::size_t next_source = 0;
  asio::io_context context{1};
  std::deque<std::shared_ptr<Client>> waiting;
};

namespace {

class Connection final : public Client, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Loop::State& loop, std::string client_id) : loop_(loop), client_id_(std::move(client_id)) {
    if (loop.target.uses_websocket) {
      websocket_ = std::make_unique<WebSocketClient>(loop.target, &loop.pool);
    }
  }

  void connect() override {
    uses_connect_slot_ = true;
    if (loop_.dials_left == 0) {
      loop_.waiting.push_back(shared_from_this());
    } else {
      --loop_.dials_left;
      connect_now(nullptr);
    }
  }

  void connect_now(const Ticket& ticket) override {
    ticket_ = ticket;
    write_connect(output_, loop_.target, client_id_);
    dialled_at = Clock::now();
    dial(0);
  }

  Buffer& output() override { return output_; }

  void flush() override {
    if (websocket_) {
      websocket_->wrap(output_, frames_);
    }
    Buffer& plaintext = websocket_ ? frames_ : output_;
    if (!plaintext.empty() && !tls_ && wire_.empty()) {
      wire_ = plaintext.take();
    } else if (!plaintext.empty() && !tls_) {
      wire_.append(plaintext.take().bytes());
    } else if (!plaintext.empty() && tls_->is_established()) {
      tls_->seal(plaintext.take().bytes());
    }
    send();
  }

  void disconnect() override {
    is_closing_ = true;
    ping_timer_.cancel();
    mqtt::Writer::packet(output_, mqtt::PacketType::disconnect, 0, 0);
    flush();
  }

  void reset_connection() override {
    is_closing_ = true;
    ping_timer_.cancel();
    error_code ignored;
    static_cast<void>(socket_.set_option(asio::socket_base::linger(true, 0), ignored));
    static_cast<void>(socket_.close(ignored));
  }

  [[nodiscard]] Ticket ticket() const override { return tls_ ? tls_->ticket() : nullptr; }
  [[nodiscard]] bool was_resumed() const override { return tls_ && tls_->was_resumed(); }

 private:
  void fail(std::string_view step, const error_code& error) {
    if (is_closing_ || may_be_closed) {
      return;
    }
    if (on_connect_failed && !is_connected_) {
      reset_connection();
      on_connect_failed();
      return;
    }
    const std::string cause =
        error == asio::error::eof ? "the broker closed the connection; its log says why" : error.message();
    throw std::runtime_error(fmt::format("{} failed at {}:{}: {}", step, loop_.target.host, loop_.target.port, cause));
  }

  void open_socket(const tcp::endpoint& endpoint) {
    error_code error;
    static_cast<void>(socket_.close(error));
    if (socket_.open(endpoint.protocol(), error); error == asio::error::no_descriptors) {
      throw std::runtime_error("there are too many open files: raise the limit with ulimit -n");
    }
    if (error || loop_.sources.empty()) {
      return;  // After an error, connecting fails too and reports it.
    }
    // Defer the choice of port to connect(), so that one port can be used for several destinations.
    const int on = 1;
    setsockopt(socket_.native_handle(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on));
    const asio::ip::address& source = loop_.sources[loop_.next_source++ % loop_.sources.size()];
    if (socket_.bind({source, 0}, error); error) {
      throw std::runtime_error(fmt::format("cannot connect from {}: {}", source.to_string(), error.message()));
    }
  }

  void dial(std::size_t index) {
    open_socket(loop_.endpoints[index]);
    socket_.async_connect(loop_.endpoints[index], [this, index, self = shared_from_this()](const error_code& error) {
      if (error == boost::system::errc::address_not_available && index + 1 == loop_.endpoints.size()) {
        throw std::runtime_error("there are no local ports left: add addresses with --source");
      }
      if (error && !is_closing_ && index + 1 < loop_.endpoints.size()) {
        dial(index + 1);
      } else if (error) {
        fail("connect", error);
      } else if (socket_.is_open()) {
        socket_.set_option(tcp::no_delay(true));
        socket_.non_blocking(true);
        // Start TLS only now, so that an attempt that the broker ignores costs no cryptography.
        if (loop_.tls) {
          tls_.emplace(*loop_.tls, client_id_, std::exchange(ticket_, {}).get(), wire_);
        }
        flush();
        read();
      }
    });
  }

  void send() {
    while (!wire_.empty() && !awaits_room_) {
      error_code error;
      wire_.drop_front(socket_.write_some(asio::buffer(wire_.bytes().data(), wire_.size()), error));
      if (error == asio::error::would_block) {
        awaits_room_ = true;
        socket_.async_wait(tcp::socket::wait_write, [this, self = shared_from_this()](const error_code& /*error*/) {
          awaits_room_ = false;
          send();
        });
      } else if (error) {
        wire_.clear();  // The read fails too, and may deliver the broker's reason code first.
      }
    }
  }

  Buffer& received_plaintext() { return websocket_ ? websocket_->received : input_; }

  void read() {
    Buffer& into = tls_ ? records_ : received_plaintext();
    socket_.async_read_some(asio::buffer(into.extend(read_size_), read_size_),
                            [this, &into, self = shared_from_this()](const error_code& error, std::size_t size) {
                              into.drop_back(read_size_ - size);
                              read_size_ = size == read_size_ ? std::min(4 * read_size_, 256 * kib) : read_size_;
                              if (error) {
                                fail("read", error);
                              } else if (is_closing_) {
                                into.clear();
                                read();
                              } else {
                                on_read();
                              }
                            });
  }

  void on_read() {
    read_at = Clock::now();
    const bool is_tls_open = !tls_ || tls_->open(records_.take().bytes(), received_plaintext());
    const bool is_open = (!websocket_ || websocket_->unwrap(input_)) && is_tls_open;
    Bytes rest = input_.bytes();
    while (!is_closing_) {
      const auto frame = mqtt::next_frame(rest, SIZE_MAX);
      if (!frame) {
        throw std::runtime_error("the broker sent something that is not MQTT");
      }
      if (frame->empty()) {
        break;
      }
      rest = rest.subspan(frame->whole.size());
      handle(*frame);
    }
    input_.drop_front(input_.size() - rest.size());
    if (after_read && !is_closing_) {
      after_read();
    }
    flush();
    if (!is_open) {
      fail("read", asio::error::eof);
    } else if (reads_again_at <= read_at) {
      read();
    } else {
      auto timer = std::make_shared<asio::steady_timer>(loop_.context, reads_again_at);
      timer->async_wait([timer, self = shared_from_this()](const error_code& /*error*/) { self->read(); });
    }
  }

  void handle(const mqtt::Frame& frame) {
    if (!is_connected_) {
      handle_connack(frame);
    } else if (frame.type() == mqtt::PacketType::disconnect && may_be_closed) {
      reset_connection();
    } else if (frame.type() == mqtt::PacketType::disconnect) {
      throw std::runtime_error(
          fmt::format("the broker disconnected with reason {:#04x}", mqtt::Reader(frame.body()).u8()));
    } else if (frame.type() != mqtt::PacketType::pingresp && on_packet) {
      on_packet(frame);
    }
  }

  void handle_connack(const mqtt::Frame& frame) {
    connack_limits = read_connack(frame, loop_.target);
    is_connected_ = true;
    if (loop_.negotiated.empty()) {
      loop_.negotiated = tls_ ? tls_->negotiated() : "plain";
    }
    on_connected();
    ping_later();
    if (uses_connect_slot_ && loop_.waiting.empty()) {
      ++loop_.dials_left;
    } else if (uses_connect_slot_) {
      loop_.waiting.front()->connect_now(nullptr);
      loop_.waiting.pop_front();
    }
  }

  void ping_later() {
    if (is_closing_ || connack_limits.keep_alive_s == 0) {
      return;
    }
    ping_timer_.expires_after(std::chrono::milliseconds{900} * connack_limits.keep_alive_s);
    ping_timer_.async_wait([this, self = shared_from_this()](const error_code& /*error*/) {
      if (!is_closing_) {
        mqtt::Writer::packet(output_, mqtt::PacketType::pingreq, 0, 0);
        flush();
        ping_later();
      }
    });
  }

  Loop::State& loop_;
  std::string client_id_;
  Ticket ticket_;
  tcp::socket socket_{loop_.context};
  asio::steady_timer ping_timer_{loop_.context};
  Buffer records_{&loop_.pool};
  Buffer input_{&loop_.pool};
  Buffer output_{&loop_.pool};
  Buffer frames_{&loop_.pool};
  Buffer wire_{&loop_.pool};
  std::optional<TlsClient> tls_;
  std::unique_ptr<WebSocketClient> websocket_;
  std::size_t read_size_ = 2 * kib;
  bool uses_connect_slot_ = false;
  bool is_connected_ = false;
  bool awaits_room_ = false;
  bool is_closing_ = false;
};

}  // namespace

Loop::Loop(const Target& target, std::uint32_t dials_max) : state_(std::make_unique<State>(target, dials_max)) {
  error_code error;
  for (const std::string& source : target.sources) {
    if (state_->sources.push_back(asio::ip::make_address(source, error)); error) {
      throw std::runtime_error(fmt::format("the source \"{}\" is not an IP address", source));
    }
  }
  for (const auto& found : tcp::resolver(state_->context).resolve(target.host, std::to_string(target.port), error)) {
    const auto is_alike = [&](const asio::ip::address& it) { return it.is_v4() == found.endpoint().address().is_v4(); };
    if (std::ranges::all_of(state_->sources, is_alike)) {
      state_->endpoints.push_back(found.endpoint());
    }
  }
  if (state_->endpoints.empty()) {
    throw std::runtime_error(fmt::format("cannot find the host \"{}\": {}", target.host,
                                         error ? error.message() : "it has no address of the sources' family"));
  }
  if (!target.ca_file.empty()) {
    state_->tls.emplace(target);
  }
}

Loop::~Loop() = default;

std::shared_ptr<Client> Loop::make_client(const std::string& name) {
  return std::make_shared<Connection>(*state_, fmt::format("load{}{}", state_->target.run_name, name));
}

void Loop::run() {
  const auto stay = asio::prefer(state_->context.get_executor(), asio::execution::outstanding_work_t::tracked);
  state_->context.run();
}

void Loop::stop() { state_->context.stop(); }

void Loop::post(std::function<void()> task) { asio::post(state_->context, std::move(task)); }

void Loop::call_at(Clock::time_point time, std::function<void()> task) {
  auto timer = std::make_shared<asio::steady_timer>(state_->context, time);
  timer->async_wait([timer, task = std::move(task)](const error_code& /*error*/) { task(); });
}

const std::string& Loop::negotiated() const { return state_->negotiated; }

}  // namespace ternmq::load
