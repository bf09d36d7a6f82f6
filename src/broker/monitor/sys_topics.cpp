#include "broker/monitor/sys_topics.hpp"

#include <nlohmann/json.hpp>
#include "base/text.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/monitor/metrics.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

using std::chrono::seconds;

constexpr std::string_view arrivals_topic = "$SYS/ternmq/events/connected";
constexpr std::string_view departures_topic = "$SYS/ternmq/events/disconnected";

std::string to_level(std::string label) {
  std::ranges::replace_if(label, [](char c) { return c == '/' || c == '+' || c == '#' || c == ' '; }, '_');
  return label;
}

}  // namespace

void SysTopics::publish(const MessageView& message) {
  Publication publication({context_.self}, nullptr);
  publication.message = message;
  if (const auto route = router_.route(message.topic)) {  // Fails if topic_levels_max is too low.
    fanout_.publish(publication, **route);
  }
}

void SysTopics::retain(std::string_view topic, std::string_view value) {
  publish({.topic = topic, .payload = to_bytes(value), .meta = {.retain = true, .is_system_message = true}});
}

bool SysTopics::has_subscribers(std::string_view topic) {
  const auto route = router_.route(topic);
  return route && !(*route)->empty();
}

void SysTopics::note_arrival(const Connection& connection, bool session_was_present) {
  if (has_subscribers(arrivals_topic)) {
    Json event = client_identity(*connection.session, context_);
    event["time"] = to_iso_time(context_.now.stored());
    event["session_present"] = session_was_present;
    event["serial"] = connection.connect_info->certificate.serial;
    publish({.topic = arrivals_topic, .payload = to_bytes(to_json_text(event))});
  }
}

std::string SysTopics::describe_departure(const Connection& connection, std::string_view why) {
  if (!has_subscribers(departures_topic)) {
    return {};
  }
  Json event = client_identity(*connection.session, context_);
  event["time"] = to_iso_time(context_.now.stored());
  event["reason"] = why;
  return to_json_text(event);
}

void SysTopics::note_departure(std::string_view event) {
  if (!event.empty()) {
    publish({.topic = departures_topic, .payload = to_bytes(event)});
  }
}

RunTime SysTopics::advance() {
  const RunTime now = context_.now.run;
  if (metrics_at_ <= now) {
    const seconds interval{context_.config.server.sys_interval_s};
    metrics_at_ = interval == seconds{0} ? never : now + interval;
    if (metrics_at_ != never) {
      publish_mosquitto_metrics();
      publish_ternmq_metrics();
    }
  }
  if (log_at_ <= now) {
    log_at_ = context_.config.log.to_topic ? now + seconds{1} : never;
    if (log_at_ != never) {
      publish_log();
    }
  }
  return std::min(metrics_at_, log_at_);
}

void SysTopics::publish_log() {
  constexpr std::string_view items = "DINWE";
  for (const LogLine& line : context_.shared.supervisor.recent_log(last_log_line_, LogRing::lines_max)) {
    last_log_line_ = line.number;
    if (line.text.starts_with(subscribe_log_start) || line.text.starts_with(unsubscribe_log_start)) {
      const std::string_view text = line.text;
      publish({.topic = fmt::format("$SYS/broker/log/M/{}", text.substr(0, text.find(':'))),
               .payload = to_bytes(text.substr(text.find(' ') + 1))});
    } else if (line.level != LogLevel::debug) {
      publish({.topic = fmt::format("$SYS/broker/log/{}", items[std::to_underlying(line.level)]),
               .payload = to_bytes(line.text)});
    }
  }
}

void SysTopics::update(const std::string& topic, const std::string& value) {
  if (std::exchange(published_[topic], value) != value) {
    retain(topic, value);
  }
}

void SysTopics::publish_ternmq_metrics() {
  for (const Metric& metric : metrics_.gather()) {
    if (metric.label_name == "session") {  // Each session would leave a retained topic behind.
      continue;
    }
    for (const auto& [label, value] : metric.samples) {
      update(fmt::format("$SYS/ternmq/{}{}{}", metric.name, label.empty() ? "" : "/", to_level(label)),
             fmt::format("{}", value));
    }
  }
}

void SysTopics::update_load(std::string_view name, std::uint64_t total) {
  constexpr std::array windows_min{1, 5, 15};
  const double span_min = std::chrono::duration<double>(context_.now.run - loads_as_of_).count() / 60;
  Load& load = loads_[name];
  const auto added = static_cast<double>(total - std::exchange(load.last_total, total));
  for (std::size_t i = 0; i < windows_min.size(); ++i) {
    // This is close to exponential decay, and needs no maths library.
    const double weight = std::min(1.0, span_min / (windows_min[i] + span_min / 2));
    load.averages[i] += span_min > 0 ? weight * (added / span_min - load.averages[i]) : 0;
    const auto hundredths = static_cast<std::uint64_t>(load.averages[i] * 100);
    update(fmt::format("$SYS/broker/load/{}/{}min", name, windows_min[i]),
           fmt::format("{}.{:02}", hundredths / 100, hundredths % 100));
  }
}

void SysTopics::publish_mosquitto_metrics() {
  const SharedState& shared = context_.shared;
  const auto sum = [&](Counter Counters::* counter) { return sum_over_shards(context_, counter); };
  const std::uint64_t clients = sum(&Counters::clients);
  const std::uint64_t sessions = std::max(shared.sessions.used(), clients);
  const std::uint64_t stored = shared.retained_messages.used() + sum(&Counters::queued_messages);
  const std::uint64_t shared_subscriptions = sum(&Counters::shared_subscriptions);
  const std::uint64_t memory_bytes = shared.supervisor.memory_bytes();
  std::uint64_t dropped = 0;
  for (std::size_t reason = 0; reason < drop_reason_info.size(); ++reason) {
    dropped += drop_reason_info[reason].level >= LogLevel::warning ? count_drops(context_, reason) : 0;
  }
  most_clients_ = std::max(most_clients_, clients);
  most_memory_bytes_ = std::max(most_memory_bytes_, memory_bytes);

  struct Entry {
    std::string_view name;
    std::uint64_t value;
    std::string_view load_name;
  };
  const auto entries = std::to_array<Entry>({
      {"clients/total", sessions},
      {"clients/connected", clients},
      {"clients/active", clients},
      {"clients/disconnected", sessions - clients},
      {"clients/inactive", sessions - clients},
      {"clients/maximum", most_clients_},
      {"clients/expired", sum(&Counters::expired_sessions)},
      {"subscriptions/count", std::max(shared.subscriptions.used(), shared_subscriptions) - shared_subscriptions},
      {"shared_subscriptions/count", shared_subscriptions},
      {"retained messages/count", shared.retained_messages.used()},
      {"messages/stored", stored},
      {"store/messages/count", stored},
      {"store/messages/bytes", shared.retained_bytes.used() + sum(&Counters::queued_bytes)},
      {"heap/current", memory_bytes},
      {"heap/maximum", most_memory_bytes_},
      {"bytes/received", sum(&Counters::received_bytes), "bytes/received"},
      {"bytes/sent", sum(&Counters::sent_bytes), "bytes/sent"},
      {"messages/received", sum(&Counters::received_packets), "messages/received"},
      {"messages/sent", sum(&Counters::sent_packets), "messages/sent"},
      {"publish/messages/received", sum(&Counters::received_messages), "publish/received"},
      {"publish/messages/sent", sum(&Counters::sent_messages), "publish/sent"},
      {"publish/messages/dropped", dropped, "publish/dropped"},
      {"publish/bytes/received", sum(&Counters::received_payload_bytes)},
      {"publish/bytes/sent", sum(&Counters::sent_payload_bytes)},
  });
  update("$SYS/broker/version", "ternmq version " TERNMQ_VERSION);
  update("$SYS/broker/uptime", fmt::format("{} seconds", (context_.now.run - context_.started_at) / seconds{1}));
  loads_as_of_ = std::max(loads_as_of_, context_.started_at);
  for (const auto& [name, value, load_name] : entries) {
    update(fmt::format("$SYS/broker/{}", name), fmt::format("{}", value));
    if (!load_name.empty()) {
      update_load(load_name, value);
    }
  }
  update_load("sockets", sum(&Counters::accepted_connections));
  update_load("connections", sum(&Counters::logins));
  loads_as_of_ = context_.now.run;
}

}  // namespace ternmq::broker
