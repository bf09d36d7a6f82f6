// The broker under load, and how the clients present themselves to it.
#pragma once
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "mqtt/types.hpp"

namespace ternmq::load {

struct Target {
  std::string host = "127.0.0.1";
  std::uint16_t port = 1883;
  std::vector<std::string> sources;  // Local addresses, used in turn.
  pid_t process = 0;                 // Of a local broker.
  pid_t thread = 0;                  // One of that process.
  std::string run_name;              // In client ids and topics, so that runs can share a broker.

  mqtt::Version version = mqtt::Version::v311;
  std::uint16_t keep_alive_s = 600;
  bool keeps_sessions = false;
  bool uses_websocket = false;
  std::string user;
  std::string password;

  std::string ca_file;  // Switches TLS on.
  std::string certificate_file;
  std::string key_file;
  std::string ca_key_file;         // Gives each connection a certificate of its own.
  std::uint32_t certificates = 0;  // If not 0, each thread issues only so many, and then uses them again in turn.
  bool issues_services = false;
  // Fixed, because a system's defaults can make a handshake five times as expensive.
  std::string group = "X25519";
  std::string cipher = "TLS_AES_128_GCM_SHA256";
};

}  // namespace ternmq::load
