#include "ctl/client/broker_connection.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <stdexcept>

#include "base/address.hpp"
#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"
#include "mqtt/client_side.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::ctl {
namespace {

using mqtt::PacketType;

// Returns null and sets errno on failure. The timeout also applies to connect().
tls::Owned<BIO> connect_to(const sockaddr* address, socklen_t size, std::uint32_t timeout_s) {
  const int socket = ::socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0) {
    return nullptr;
  }
  tls::Owned<BIO> stream(BIO_new_socket(socket, BIO_CLOSE));
  const timeval timeout{timeout_s, 0};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
  if (::connect(socket, address, size) != 0) {
    const int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    stream.reset();
    errno = error;
  }
  return stream;
}

std::string control_socket_of(const LiveBroker& broker) {
  if (!broker.socket.empty()) {
    return broker.socket;
  }
  const char* const named = secure_getenv("TERNMQ_SOCKET");
  return named != nullptr && *named != '\0' ? named : LiveBroker::usual_socket;
}

}  // namespace

BrokerConnection::BrokerConnection(const LiveBroker& broker) : timeout_s_(broker.timeout_s) {
  std::signal(SIGPIPE, SIG_IGN);
  ERR_clear_error();
  if (broker.host.empty()) {
    open_control_socket(control_socket_of(broker));
  } else {
    dial(broker);
  }
  stream_ = socket_.get();
  if (!broker.ca_file.empty()) {
    secure(broker);
  }
  log_in(broker.user);
}

BrokerConnection::~BrokerConnection() {
  constexpr std::array<std::uint8_t, 2> disconnect{0xE0, 0};
  BIO_write(stream_, disconnect.data(), disconnect.size());
}

void BrokerConnection::fail(std::string_view what) const {
  const unsigned long error = ERR_peek_error();
  const std::string cause =
      ERR_SYSTEM_ERROR(error) ? std::generic_category().message(ERR_GET_REASON(error)) : tls::take_error();
  throw std::runtime_error(fmt::format("{}: {}{}", address_, what, error != 0 ? ": " + cause : ""));
}

void BrokerConnection::dial(const LiveBroker& broker) {
  const int usual_port = broker.ca_file.empty() ? 1883 : 8883;
  const std::string port = std::to_string(broker.port != 0 ? broker.port : usual_port);
  address_ = fmt::format("{}:{}", broker.host.contains(':') ? "[" + broker.host + "]" : broker.host, port);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(broker.host.c_str(), port.c_str(), &hints, &found)) {
    fail(fmt::format("cannot connect: {}", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  for (; found != nullptr && socket_ == nullptr; found = found->ai_next) {
    socket_ = connect_to(found->ai_addr, found->ai_addrlen, timeout_s_);
  }
  if (socket_ == nullptr) {
    fail("cannot connect: " + host::error_text());
  }
}

void BrokerConnection::open_control_socket(const std::string& path) {
  address_ = path;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    fail(fmt::format("a socket's path may have at most {} bytes", sizeof(address.sun_path) - 1));
  }
  path.copy(address.sun_path, path.size());
  socket_ = connect_to(reinterpret_cast<const sockaddr*>(&address), sizeof(address), timeout_s_);
  if (const int error = errno; socket_ == nullptr) {
    fail(fmt::format("cannot connect: {}; {}", host::error_text(error),
                     error == EACCES ? "only root and the broker's user have access, so try sudo"
                                     : "start ternmq with --control-socket, or name a broker with --socket or --host"));
  }
}

void BrokerConnection::secure(const LiveBroker& broker) {
  context_.reset(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
  if (SSL_CTX_load_verify_file(context_.get(), broker.ca_file.c_str()) != 1) {
    fail("cannot use the CA " + quote(broker.ca_file));
  }
  if (!broker.certificate_file.empty() &&
      (SSL_CTX_use_certificate_chain_file(context_.get(), broker.certificate_file.c_str()) != 1 ||
       SSL_CTX_use_PrivateKey_file(context_.get(), broker.key_file.c_str(), SSL_FILETYPE_PEM) != 1)) {
    fail(fmt::format("cannot use the certificate {} with the key {}", quote(broker.certificate_file),
                     quote(broker.key_file)));
  }
  tls_.reset(BIO_new_ssl(context_.get(), 1));
  SSL* ssl = nullptr;
  BIO_get_ssl(tls_.get(), &ssl);
  SSL_set1_host(ssl, broker.host.c_str());
  if (!parse_address(broker.host)) {
    SSL_set_tlsext_host_name(ssl, broker.host.c_str());
  }
  stream_ = BIO_push(tls_.get(), socket_.get());
  if (BIO_do_handshake(stream_) != 1) {
    const long verdict = SSL_get_verify_result(ssl);
    fail(verdict == X509_V_OK ? "the TLS handshake failed" : X509_verify_cert_error_string(verdict));
  }
}

void BrokerConnection::log_in(const std::string& user) {
  const char* const password = secure_getenv("TERNMQ_PASSWORD");
  if (!user.empty() && (password == nullptr || user.size() + std::strlen(password) > UINT16_MAX)) {
    fail("--user needs its password, in the variable TERNMQ_PASSWORD");
  }
  Buffer packet;
  mqtt::encode_connect(packet, {.protocol = {mqtt::Version::v311},
                                .clean_start = true,
                                .user_name = user,
                                .password = to_bytes(user.empty() ? "" : password)});
  send(packet);
  const mqtt::Frame answer = receive();
  if (answer.type() != PacketType::connack || answer.body().size() != 2 || answer.body()[1] != 0) {
    fail("the broker refused the login; its log says why");
  }
  is_logged_in_ = true;
}

void BrokerConnection::send(const Buffer& bytes) {
  for (Bytes rest = bytes.bytes(); !rest.empty();) {
    std::size_t size = 0;
    if (BIO_write_ex(stream_, rest.data(), rest.size(), &size) != 1) {
      fail(BIO_should_retry(stream_) ? fmt::format("the broker read nothing for {} s", timeout_s_)
                                     : "the broker closed the connection");
    }
    rest = rest.subspan(size);
  }
}

mqtt::Frame BrokerConnection::receive() {
  constexpr std::size_t read_bytes = 64 * kib;
  input_.drop_front(std::exchange(taken_, 0));
  for (;;) {
    const auto frame = mqtt::next_frame(input_.bytes(), 256 * mib);
    if (!frame) {
      fail("the reply is not MQTT; a TLS port needs --ca");
    }
    if (!frame->empty()) {
      taken_ = frame->whole.size();
      return *frame;
    }
    const int size = BIO_read(stream_, input_.extend(read_bytes), read_bytes);
    if (size <= 0 && BIO_should_retry(stream_)) {
      fail(fmt::format("no answer came within {} s", timeout_s_));
    }
    if (size <= 0) {
      fail(is_logged_in_ ? "the broker closed the connection"
                         : "the broker closed the connection; a TLS port needs --ca, --cert and --key");
    }
    input_.drop_back(read_bytes - static_cast<std::size_t>(size));
  }
}

BrokerConnection::Answer BrokerConnection::ask(std::string_view topic, std::string_view payload) {
  Buffer packet;
  mqtt::Writer::packet(packet, PacketType::publish, 0, 2 + topic.size() + payload.size())
      .text(topic)
      .bytes(to_bytes(payload));
  send(packet);
  const mqtt::Frame frame = receive();
  const auto publish = mqtt::parse_publish(frame, mqtt::Version::v311);
  if (frame.type() != PacketType::publish || !publish) {
    fail("the broker sent an unexpected or malformed reply");
  }
  return {std::string(publish->topic), std::string(to_text(publish->payload))};
}

}  // namespace ternmq::ctl
