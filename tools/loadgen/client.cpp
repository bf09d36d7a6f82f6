#include "loadgen/client.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <optional>

#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::load {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

struct Loop::State {
  Target target;
  BlockPool pool;
  std::optional<asio::ssl::context> tls;
  std::string negotiated;
  asio::io_context context{1};
  tcp::resolver::results_type endpoints;
};

namespace {

class Connection final : public Client, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Loop::State& loop, std::string client_id) : loop_(loop), client_id_(std::move(client_id)) {}

  void start() {
    asio::async_connect(socket_, loop_.endpoints, then("connect", [this](const tcp::endpoint& /*endpoint*/) {
                          socket_.set_option(tcp::no_delay(true));
                          if (loop_.tls) {
                            shake_hands();
                          } else {
                            send_connect();
                          }
                        }));
  }

  Buffer& output() override { return output_; }

  void flush() override {
    if (!writing_.empty() || output_.empty()) {
      return;
    }
    writing_ = output_.take();
    with_stream([&](auto& stream) {
      // Asio would otherwise cut a write into pieces of 64 KiB.
      const auto all_at_once = [](const error_code& error, std::size_t /*done*/) { return error ? 0 : SIZE_MAX; };
      asio::async_write(stream, asio::buffer(writing_.bytes().data(), writing_.size()), all_at_once,
                        then("write", [this](std::size_t /*size*/) {
                          writing_.clear();
                          flush();
                        }));
    });
  }

  // The broker closes first, so that the ports in TIME_WAIT are not ours.
  void leave() override {
    is_leaving_ = true;
    mqtt::Writer::packet(output_, mqtt::PacketType::disconnect, 0, 0);
    flush();
  }

 private:
  // A completion handler that keeps the connection alive, and throws on an error.
  template <typename Next>
  struct Then {
    std::shared_ptr<Connection> self;
    const char* step;
    Next next;

    template <typename... Results>
    void operator()(const error_code& error, const Results&... results) const {
      if (!error) {
        next(results...);
      } else if (!self->is_leaving_) {
        const Target& target = self->loop_.target;
        throw std::runtime_error(fmt::format(
            "{} failed at {}:{}: {}", step, target.host, target.port,
            error == asio::error::eof ? "the broker closed the connection; its log says why" : error.message()));
      }
    }
  };

  template <typename Next>
  Then<Next> then(const char* step, Next next) {
    return {shared_from_this(), step, next};
  }

  template <typename Act>
  void with_stream(Act act) {
    if (tls_ != nullptr) {
      act(*tls_);
    } else {
      act(socket_);
    }
  }

  void shake_hands() {
    tls_ = std::make_unique<asio::ssl::stream<tcp::socket&>>(socket_, *loop_.tls);
    SSL* const ssl = tls_->native_handle();
    SSL_set1_host(ssl, loop_.target.host.c_str());
    tls_->async_handshake(asio::ssl::stream_base::client, then("the TLS handshake", [this, ssl] {
                            if (loop_.negotiated.empty()) {
                              const char* const group =
                                  SSL_group_to_name(ssl, static_cast<int>(SSL_get_negotiated_group(ssl)));
                              loop_.negotiated = fmt::format("{} {} {}", SSL_get_version(ssl), SSL_get_cipher_name(ssl),
                                                             group != nullptr ? group : "?");
                            }
                            send_connect();
                          }));
  }

  void send_connect() {
    constexpr unsigned clean_start = 0x02;
    constexpr unsigned keep_alive_s = 3600;
    const bool v5 = loop_.target.version == mqtt::Version::v5;
    auto writer = mqtt::Writer::packet(output_, mqtt::PacketType::connect, 0, (v5 ? 13 : 12) + client_id_.size());
    writer.text("MQTT").u8(loop_.target.version).u8(clean_start).u16(keep_alive_s);
    (v5 ? writer.varint(0) : writer).text(client_id_);
    flush();
    read();
  }

  void read() {
    std::uint8_t* const space = input_.extend(read_size_);
    with_stream([&](auto& stream) {
      stream.async_read_some(asio::buffer(space, read_size_),
                             then("read", [this](std::size_t size) { on_read(size); }));
    });
  }

  void on_read(std::size_t size) {
    input_.drop_back(read_size_ - size);
    read_size_ = size == read_size_ ? std::min(4 * read_size_, 256 * kib) : read_size_;
    Bytes rest = input_.bytes();
    for (auto frame = mqtt::next_frame(rest, SIZE_MAX); !frame || !frame->empty();
         frame = mqtt::next_frame(rest, SIZE_MAX)) {
      if (!frame) {
        throw std::runtime_error("the broker sent something that is not MQTT");
      }
      rest = rest.subspan(frame->whole.size());
      handle(*frame);
    }
    input_.drop_front(input_.size() - rest.size());
    if (after_read && !is_leaving_) {
      after_read();
    }
    read();
  }

  void read_connack(mqtt::Reader in) {
    using enum mqtt::Property;
    in.u8();
    if (const std::uint8_t code = in.u8(); code != 0) {
      throw std::runtime_error(fmt::format("the broker refused CONNECT with code {:#04x}", code));
    }
    if (!in.empty()) {
      const auto properties = mqtt::read_properties(
          in, {session_expiry, receive_maximum, maximum_qos, retain_available, maximum_packet_size, assigned_client_id,
               topic_alias_maximum, reason_string, user_property, wildcards_available, subscription_ids_available,
               shared_subscriptions_available, server_keep_alive, response_information, server_reference});
      in_flight_max = properties.number(receive_maximum).value_or(UINT16_MAX);
    }
  }

  void handle(const mqtt::Frame& frame) {
    if (frame.type() == mqtt::PacketType::connack) {
      read_connack(mqtt::Reader(frame.body()));
      on_connected();
    } else if (frame.type() == mqtt::PacketType::disconnect && !is_leaving_) {
      throw std::runtime_error(
          fmt::format("the broker disconnected with reason {:#04x}", mqtt::Reader(frame.body()).u8()));
    } else if (on_packet && !is_leaving_) {
      on_packet(frame);
    }
  }

  Loop::State& loop_;
  std::string client_id_;
  tcp::socket socket_{loop_.context};
  std::unique_ptr<asio::ssl::stream<tcp::socket&>> tls_;
  Buffer input_{&loop_.pool};
  Buffer output_{&loop_.pool};
  Buffer writing_;
  std::size_t read_size_ = 256;
  bool is_leaving_ = false;
};

asio::ssl::context make_tls(const Target& target) {
  asio::ssl::context tls(asio::ssl::context::tlsv13_client);
  const auto check = [](bool succeeded, std::string_view what, const std::string& name) {
    if (!succeeded) {
      throw std::runtime_error(fmt::format("cannot use the {} \"{}\"", what, name));
    }
  };
  SSL_CTX* const context = tls.native_handle();
  tls.set_verify_mode(asio::ssl::verify_peer);
  check(SSL_CTX_load_verify_file(context, target.ca_file.c_str()) == 1, "CA file", target.ca_file);
  check(SSL_CTX_set1_groups_list(context, target.group.c_str()) == 1, "group", target.group);
  check(SSL_CTX_set_ciphersuites(context, target.cipher.c_str()) == 1, "cipher", target.cipher);
  if (!target.certificate_file.empty()) {
    check(SSL_CTX_use_certificate_chain_file(context, target.certificate_file.c_str()) == 1, "certificate",
          target.certificate_file);
    check(SSL_CTX_use_PrivateKey_file(context, target.key_file.c_str(), SSL_FILETYPE_PEM) == 1, "key", target.key_file);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
  }
  return tls;
}

}  // namespace

Loop::Loop(const Target& target) : state_(std::make_unique<State>()) {
  state_->target = target;
  state_->endpoints = tcp::resolver(state_->context).resolve(target.host, std::to_string(target.port));
  if (target.ca_file.empty()) {
    state_->negotiated = "plain";
  } else {
    state_->tls = make_tls(target);
  }
}

Loop::~Loop() = default;

std::shared_ptr<Client> Loop::connect(const std::string& name) {
  auto connection = std::make_shared<Connection>(*state_, fmt::format("load{}{}", getpid(), name));
  connection->start();
  return connection;
}

bool Loop::run_until(const std::function<bool()>& is_done, std::chrono::duration<double> limit) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::ceil<Clock::duration>(limit);
  state_->context.restart();
  while (!is_done() && state_->context.run_one_until(deadline) != 0) {
  }
  return is_done();
}

const std::string& Loop::negotiated() const { return state_->negotiated; }

}  // namespace ternmq::load
