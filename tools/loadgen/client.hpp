// MQTT clients on one thread, over TCP or TLS. A failure is thrown out of Loop::run.
#pragma once
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/buffer.hpp"
#include "mqtt/frame.hpp"

namespace ternmq::load {

struct Target {
  std::string host = "127.0.0.1";
  std::uint16_t port = 1883;
  mqtt::Version version = mqtt::Version::v311;
  std::string ca_file;  // Switches TLS on.
  std::string certificate_file;
  std::string key_file;
  // Named, because a system's defaults can make a handshake five times dearer.
  std::string group = "X25519";
  std::string cipher = "TLS_AES_128_GCM_SHA256";
};

class Client : Pinned {
 public:
  virtual ~Client() = default;

  // Packets appended here go out in one write, at the next `flush`.
  virtual Buffer& output() = 0;
  virtual void flush() = 0;
  // Sends DISCONNECT, then closes. No callback follows.
  virtual void leave() = 0;

  std::uint32_t in_flight_max = UINT16_MAX;  // The broker's Receive Maximum.
  std::function<void()> on_connected;        // At CONNACK.
  std::function<void(const mqtt::Frame&)> on_packet;
  std::function<void()> after_read;
};

class Loop : Pinned {
 public:
  explicit Loop(const Target& target);
  ~Loop();

  // `name` is made unique to this run. Set the callbacks before the loop runs on.
  std::shared_ptr<Client> connect(const std::string& name);

  // Runs until `is_done` holds, and returns false if `limit` passes first.
  bool run_until(const std::function<bool()>& is_done, std::chrono::duration<double> limit);

  // The TLS version, cipher and group of the first handshake, or "plain".
  [[nodiscard]] const std::string& negotiated() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace ternmq::load
