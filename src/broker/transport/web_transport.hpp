// The WebSocket upgrade and framing (RFC 6455) that carry MQTT, and the endpoints of an HTTP listener.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class Authenticator;
class ConnectionHandler;
class HttpPages;
class Transport;
struct ShardContext;

class HttpRequest;

class WebTransport : Pinned {
 public:
  WebTransport(ShardContext& context, Authenticator& authenticator, ConnectionHandler& connection_handler,
               HttpPages& http_pages, Transport& transport)
      : context_(context),
        authenticator_(authenticator),
        connection_handler_(connection_handler),
        http_pages_(http_pages),
        transport_(transport) {}

  WebState& state_of(Connection& connection);
  // Adds the payload of frames to the connection's input.
  void receive(Connection& connection, Bytes fresh);
  // Returns the bytes to send now: any pending replies, then `packets` as one frame.
  [[nodiscard]] Buffer wrap(Connection& connection, Bytes packets, bool is_last);

 private:
  void read_request(Connection& connection);
  void serve_page(Connection& connection, const HttpRequest& request);
  void upgrade(Connection& connection, const HttpRequest& request);
  void refuse(Connection& connection, std::string_view status, std::string_view why);
  // False if the frame header is incomplete, or if the input has ended.
  [[nodiscard]] bool read_frame_head(Connection& connection);

  ShardContext& context_;
  Authenticator& authenticator_;
  ConnectionHandler& connection_handler_;
  HttpPages& http_pages_;
  Transport& transport_;
};

}  // namespace ternmq::broker
