// Writes the telemetry log, and answers the clients that ask for it, within their rights.
#pragma once
#include <map>
#include <string_view>
#include <vector>

#include "broker/model/connection.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

// docs/storage.md describes the exchange.
class Telemetry : public Part {
 public:
  static constexpr std::string_view request_topic = "$ternmq/telemetry";
  static constexpr std::string_view page_topic = "$ternmq/telemetry/page";
  static constexpr std::string_view error_topic = "$ternmq/telemetry/error";

  explicit Telemetry(Core& core);

  [[nodiscard]] bool logs(std::string_view topic) const;
  void add(const MessageView& message);

  void on_request(Connection& connection, std::string_view request);
  // Ignores one that it did not ask for.
  void on_reply(const StoreReply& reply);

 private:
  std::vector<std::string> filters_;
  std::map<std::uint64_t, ConnectionId> askers_;  // By token. Each is held, so that it has one question at a time.
};

}  // namespace ternmq::broker
