// A blocking MQTT 3.1.1 connection with one request at a time. Failures are exceptions.
#pragma once
#include "base/buffer.hpp"
#include "base/pinned.hpp"
#include "ctl/client/live_broker.hpp"
#include "mqtt/frame.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::ctl {

class BrokerConnection : Pinned {
 public:
  explicit BrokerConnection(const LiveBroker& broker);
  ~BrokerConnection();

  struct Answer {
    std::string topic;
    std::string payload;
  };

  // Publishes, and returns the next message that comes.
  Answer ask(std::string_view topic, std::string_view payload);

 private:
  void dial(const LiveBroker& broker);
  void open_control_socket(const std::string& path);
  void secure(const LiveBroker& broker);
  void log_in(const std::string& user);
  void send(const Buffer& bytes);
  // The frame is valid until the next call.
  mqtt::Frame receive();
  [[noreturn]] void fail(std::string_view what) const;

  std::uint32_t timeout_s_;
  std::string address_;
  tls::Owned<BIO> socket_;
  tls::Owned<SSL_CTX> context_;
  tls::Owned<BIO> tls_;
  BIO* stream_ = nullptr;
  Buffer input_;
  std::size_t taken_ = 0;
  bool is_logged_in_ = false;
};

}  // namespace ternmq::ctl
