// A simulated broker and its peers, for the targets that reach a parser through the whole broker.
#pragma once
#include "fuzz/target.hpp"
#include "sim/simulator.hpp"
#include "support/memory_files.hpp"
#include "support/packets.hpp"

namespace ternmq::fuzz {

using namespace std::chrono_literals;

inline config::Config config_of(const test::Files& files) {
  test::Loaded loaded = test::load(files);
  if (!loaded.errors.empty()) {
    throw std::runtime_error(loaded.errors);
  }
  return std::move(loaded.config);
}

inline std::string plain_listener(const std::string& more = "") {
  return "[[listener]]\nport = 0\ntransport = 'plain'\nallow_from = ['127.0.0.0/8']\n" + more + "\n";
}

// Its first listener lets anyone do anything.
inline config::Config open_config(const std::string& more = "") {
  return config_of({{"ternmq.toml", "[[rule]]\npublish = ['#']\nsubscribe = ['#', '$SYS/#']\n" +
                                        plain_listener("login = 'anonymous'\npersistent_sessions = true") + more}});
}

// Whatever it has sent, all that it gets must be well-formed MQTT.
class Peer {
 public:
  explicit Peer(std::unique_ptr<test::Wire> wire) : wire_(std::move(wire)) {}
  Peer(std::unique_ptr<test::Wire> wire, int version, const test::Connect& request) : Peer(std::move(wire)) {
    send(encode(version, request));
  }

  void send(const std::string& bytes) { wire_->write(bytes); }

  std::vector<test::Received> read() {
    std::optional<std::string> more;
    while ((more = wire_->read()) && !more->empty()) {
      unread_ += *more;
    }
    is_closed = !more;
    if (version_ == 0 && unread_.size() >= 2) {
      version_ = unread_[1] == 2 ? test::v311 : test::v5;  // By the length of its CONNACK.
    }
    std::vector<test::Received> packets;
    for (std::string_view rest = unread_;;) {
      auto packet = test::decode(version_, rest);
      if (!packet) {
        unread_.erase(0, unread_.size() - rest.size());
        return packets;
      }
      rest.remove_prefix(packet->size);
      packets.push_back(std::move(*packet));
    }
  }

  bool is_closed = false;

 private:
  std::unique_ptr<test::Wire> wire_;
  std::string unread_;
  int version_ = 0;
};

// Two bystanders get every message. At the end they must still be served, and the broker must stop cleanly.
class Stage {
 public:
  template <typename... More>
  explicit Stage(const config::Config& config, const More&... more) : broker(config, 2, 1, more...) {
    for (const int version : {test::v311, test::v5}) {
      Peer& bystander = bystanders_.emplace_back(broker.open(), version, test::Connect{.user = "bystander"});
      bystander.send(encode(version, test::Subscribe{{{"#", 0}}}));
      TERNMQ_ASSERT(bystander.read().size() >= 2);
    }
  }

  void finish() {
    for (Peer& bystander : bystanders_) {
      bystander.read();
      bystander.send(test::pingreq());
      TERNMQ_ASSERT(std::ranges::count(bystander.read(), "PINGRESP", &test::Received::summary) == 1);
    }
    bystanders_.clear();
    broker.stop();
    broker.advance(60s);
    TERNMQ_ASSERT(broker.has_stopped());
  }

  test::Simulator broker;

 private:
  std::vector<Peer> bystanders_;
};

}  // namespace ternmq::fuzz
