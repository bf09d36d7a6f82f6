// What lies between a stream and MQTT on a WebSocket listener (RFC 6455), and the pages of an HTTP listener.
#pragma once
#include "broker/model/connection.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class HttpRequest;

class Web : public Part {
 public:
  using Part::Part;

  WebState& state_of(Connection& connection);
  // Adds the payload of frames to the connection's input.
  void receive(Connection& connection, Bytes fresh);
  // All that is to be sent now, with these bytes of MQTT as one frame.
  [[nodiscard]] Buffer wrap(Connection& connection, Bytes packets, bool is_last);

 private:
  void read_request(Connection& connection);
  void serve_page(Connection& connection, const HttpRequest& request);
  void upgrade(Connection& connection, const HttpRequest& request);
  void refuse(Connection& connection, std::string_view status, std::string_view why);
  // False if more bytes must come first, or none will.
  [[nodiscard]] bool read_frame_head(Connection& connection);
};

}  // namespace ternmq::broker
