// A scripted MQTT client.
#pragma once
#include <deque>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "support/packets.hpp"
#include "support/target.hpp"

namespace ternmq::test {

using Where = std::source_location;

class Client {
 public:
  Client(std::unique_ptr<Wire> wire, int version) : wire_(std::move(wire)), version_(version) {}

  void send(const std::string& bytes) { wire_->write(bytes); }
  template <typename Packet>
    requires requires(const Packet& it) { encode(0, it); }
  void send(const Packet& packet) {
    send(encode(version_, packet));
  }

  // The summary is "closed" at the end of the stream, and "nothing" if no packet comes.
  Received next();
  Received expect(const std::string& summary, Where where = Where::current());
  // In MQTT 5, expects a DISCONNECT with the reason first.
  void expect_closed_for(const std::string& reason, Where where = Where::current());

  // These play the whole exchange.
  void subscribe(const std::string& filter, unsigned options = 0, const std::string& properties = "",
                 Where where = Where::current());
  void publish(const Publish& message, Where where = Where::current());
  // Takes and acknowledges this many messages, or fewer if nothing more comes.
  std::vector<Publish> receive(std::size_t count);
  // `vanish` closes without DISCONNECT, and `leave` with one. Both wait for the server to close its side.
  void vanish();
  void leave();

  // A round trip through every shard, after all that this client has sent. Packets that come meanwhile are kept.
  void pass_barrier();
  [[nodiscard]] bool has_kept_packet() const { return !kept_.empty(); }

 private:
  Received read_packet();
  Received await(const std::string& start);

  std::unique_ptr<Wire> wire_;
  int version_;
  std::string bytes_;
  std::size_t bytes_read_ = 0;
  std::deque<Received> kept_;
  bool is_connected_ = false;
};

}  // namespace ternmq::test
