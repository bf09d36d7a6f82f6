// What the broker itself publishes: figures under `$SYS`, events, and its log.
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
  // Under no quota, and never stored.
  void retain(std::string_view topic, std::string_view value);

  // While the connection has its session.
  void note_arrival(const Connection& connection, bool session_was_present);
  // Empty if nobody listens.
  [[nodiscard]] std::string describe_departure(const Connection& connection, std::string_view why);
  // Once the session has no connection, or it would be sent the news on the one that is closing.
  void note_departure(std::string_view event);

  // On the first shard. Returns when it is due again.
  [[nodiscard]] RunTime advance();
  // After the settings have changed.
  void start_over() { figures_at_ = log_at_ = {}; }

 private:
  // A rate for each minute, averaged over 1, 5 and 15.
  struct Load {
    std::uint64_t last_total = 0;
    std::array<double, 3> averages{};
  };

  [[nodiscard]] bool has_audience(std::string_view topic);
  void publish_log();
  void publish_own_figures();
  void publish_mosquittos_figures();
  void update(const std::string& topic, const std::string& value);
  void update_load(std::string_view name, std::uint64_t total);

  ShardContext& context_;
  Router& router_;
  Fanout& fanout_;
  MetricsSource& metrics_;
  RunTime figures_at_;
  RunTime log_at_;
  RunTime loads_as_of_;
  std::uint64_t last_log_line_ = 0;
  std::uint64_t most_clients_ = 0;
  std::uint64_t most_memory_bytes_ = 0;
  std::map<std::string, std::string> published_;
  std::map<std::string_view, Load> loads_;
};

}  // namespace ternmq::broker
