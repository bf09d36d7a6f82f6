// How to reach a running broker.
#pragma once
#include <cstdint>
#include <string>

namespace ternmq::ctl {

// With neither a host nor a socket, the control socket in TERNMQ_SOCKET is used, or else `usual_socket`.
struct LiveBroker {
  static constexpr const char* usual_socket = "/run/ternmq/control.sock";

  std::string socket;
  std::string host;
  std::uint16_t port = 0;  // 0 means 1883, or 8883 with TLS.
  std::string ca_file;     // Switches TLS on.
  std::string certificate_file;
  std::string key_file;
  std::string user;  // Its password is in TERNMQ_PASSWORD.
  std::uint32_t timeout_s = 60;
};

}  // namespace ternmq::ctl
