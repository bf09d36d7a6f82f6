// What the broker itself publishes: metrics under `$SYS`, events, and its log.
#pragma once
#include <array>
#include <map>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class Fanout;
class MetricsSource;
class Router;
struct ShardContext;

class SysTopics : Pinned {
 public:
  SysTopics(ShardContext& context, Router& router, Fanout& fanout, MetricsSource& metrics)
      : context_(context), router_(router), fanout_(fanout), metrics_(metrics) {}

  void publish(const MessageView& message);
  // The message counts towards no quota, and is never written to disk.
  void retain(std::string_view topic, std::string_view value);

  // Call these two while the connection has its session.
  void note_arrival(const Connection& connection, bool session_was_present);
  // Empty if nobody subscribes to the event.
  [[nodiscard]] std::string describe_departure(const Connection& connection, std::string_view why);
  // Call after detaching the session, or the event could be delivered to the closing connection.
  void note_departure(std::string_view event);

  // Call on the first shard. Returns the time at which it must run again.
  [[nodiscard]] RunTime advance();
  // Publishes again at once, since the settings have changed.
  void start_over() { metrics_at_ = log_at_ = {}; }

 private:
  // A rate per minute, averaged over 1, 5 and 15 minutes.
  struct Load {
    std::uint64_t last_total = 0;
    std::array<double, 3> averages{};
  };

  [[nodiscard]] bool has_subscribers(std::string_view topic);
  void publish_log();
  void publish_ternmq_metrics();
  void publish_mosquitto_metrics();
  void update(const std::string& topic, const std::string& value);
  void update_load(std::string_view name, std::uint64_t total);

  ShardContext& context_;
  Router& router_;
  Fanout& fanout_;
  MetricsSource& metrics_;
  RunTime metrics_at_;
  RunTime log_at_;
  RunTime loads_as_of_;
  std::uint64_t last_log_line_ = 0;
  std::uint64_t most_clients_ = 0;
  std::uint64_t most_memory_bytes_ = 0;
  std::map<std::string, std::string> published_;
  std::map<std::string_view, Load> loads_;
};

}  // namespace ternmq::broker
