#include "broker/monitor/metrics.hpp"

#include <nlohmann/json.hpp>
#include "broker/delivery/queue_warnings.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

struct Counted {
  std::string_view name;
  Counter Counters::* counter;
  std::string_view help;
};

constexpr auto summed = std::to_array<Counted>({
    {"clients", &Counters::clients, "Clients that are connected, bridges included"},
    {"queued_messages", &Counters::queued_messages, "Messages that sessions have waiting or in flight"},
    {"queued_bytes", &Counters::queued_bytes, "Payload bytes that sessions have waiting"},
    {"received_messages_total", &Counters::received_messages, "PUBLISH packets received"},
    {"sent_messages_total", &Counters::sent_messages, "PUBLISH packets sent"},
    {"received_payload_bytes_total", &Counters::received_payload_bytes, "Payload bytes received"},
    {"sent_payload_bytes_total", &Counters::sent_payload_bytes, "Payload bytes sent"},
    {"received_packets_total", &Counters::received_packets, "MQTT packets received"},
    {"sent_packets_total", &Counters::sent_packets, "MQTT packets sent"},
    {"received_bytes_total", &Counters::received_bytes, "Bytes received, including TLS overhead"},
    {"sent_bytes_total", &Counters::sent_bytes, "Bytes sent, including TLS overhead"},
    {"accepted_connections_total", &Counters::accepted_connections, "Connections accepted"},
    {"logins_total", &Counters::logins, "Logins that succeeded"},
    {"refused_connections_total", &Counters::refusals, "Connections refused before or at their login"},
    {"turned_away_total", &Counters::turned_away, "Connection attempts refused before any TLS or MQTT processing"},
    {"shed_connections_total", &Counters::shed_connections, "Connections closed at the memory limit"},
    {"rate_limit_holds_total", &Counters::paced, "Times that a device was made to wait by a rate limit"},
    {"stalls_total", &Counters::stalls, "Times that a shard did not run for 0.4 s or more when it should have"},
    {"expired_sessions_total", &Counters::expired_sessions, "Offline sessions that expired"},
    {"overrun_sessions_total", &Counters::overrun_sessions, "Sessions ended for exceeding their share of the memory"},
    {"tls_handshakes_total", &Counters::tls_handshakes, "TLS handshakes that succeeded"},
    {"tls_resumptions_total", &Counters::tls_resumptions, "Successful TLS handshakes that resumed a session"},
    {"tls_failures_total", &Counters::tls_failures, "TLS handshakes that failed"},
});

constexpr auto by_shard = std::to_array<Counted>({
    {"shard_clients", &Counters::clients, "Clients that are connected, by shard"},
    {"shard_received_messages_total", &Counters::received_messages, "PUBLISH packets received, by shard"},
    {"shard_sent_messages_total", &Counters::sent_messages, "PUBLISH packets sent, by shard"},
});

void add(Metrics& metrics, std::string_view name, std::uint64_t value, std::string_view help) {
  metrics.push_back({name, help, {}, {{{}, value}}});
}

void add_storage(Metrics& metrics, const Store& its_store, const JournalWriter& journal) {
  const StoreStats store = its_store.stats();
  const StoreHealth state = std::max(journal.health(), journal.is_late() ? StoreHealth::behind : StoreHealth::well);
  add(metrics, "storage_state", std::to_underlying(state), "0 is healthy, 1 behind, 2 full and 3 failing");
  add(metrics, "storage_size_bytes", store.total_bytes, "The size of the disk");
  add(metrics, "storage_free_bytes", store.free_bytes, "Free space on the disk");
  add(metrics, "storage_journal_bytes_total", store.journal_bytes, "Bytes written to the journal");
  add(metrics, "storage_unapplied_bytes", store.unapplied_bytes, "Bytes of the journal that a restart would replay");
  add(metrics, "storage_alarms_total", store.alarms, "Reports of damaged stored data");
}

void add_queue_warnings(Metrics& metrics, const QueueWarnings& warnings) {
  std::map<std::string_view, std::uint64_t> percents;  // Client ids may repeat between identities.
  for (const auto& [number, warning] : warnings.all()) {
    percents[warning->name] = std::max(percents[warning->name], warning->percent);
  }
  add(metrics, "queue_warnings", warnings.all().size(), "Queues that use at least half of their share");
  metrics.push_back(
      {"queue_share_used_percent",
       "Percent of its share that each queue with a warning uses; ternmq-ctl delete-session ID ends a session",
       "session"});
  for (const auto& [name, percent] : percents) {
    metrics.back().samples.push_back({std::string(name), percent});
  }
}

void add_expiries(Metrics& metrics, const ShardContext& context) {
  Metric ends{"certificate_expiry_timestamp_seconds", "When a configured certificate or CRL expires", "of"};
  std::uint64_t soon = 0;
  for (const auto& [what, at] : context.setup->expiries()) {
    ends.samples.push_back(
        {what, static_cast<std::uint64_t>(std::max<std::int64_t>(at.time_since_epoch().count(), 0))});
    soon += at - context.now.wall < std::chrono::days{context.config.log.expiry_warning_days} ? 1U : 0U;
  }
  metrics.push_back(std::move(ends));
  add(metrics, "certificates_expiring", soon,
      "Certificates and CRLs that have expired, or will within expiry_warning_days");
}

std::string to_label_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped.append(c == '"' || c == '\\' || c == '\n' ? "\\" : "").push_back(c == '\n' ? 'n' : c);
  }
  return escaped;
}

}  // namespace

std::uint64_t sum_over_shards(const ShardContext& context, Counter Counters::* counter) {
  std::uint64_t sum = 0;
  for (const Counters& counters : context.shared.counters) {
    sum += (counters.*counter).read();
  }
  return sum;
}

std::uint64_t count_drops(const ShardContext& context, std::size_t reason) {
  std::uint64_t sum = 0;
  for (const Counters& counters : context.shared.counters) {
    sum += counters.drops[reason].read();
  }
  return sum;
}

std::string_view MetricsSource::health_problem() const {
  if (context_.is_stopping || !context_.is_open()) {
    return context_.is_stopping ? "stopping" : "starting";
  }
  if (journal_.accepts_writes()) {
    return journal_.is_late() ? "storage is behind" : "";
  }
  return journal_.health() == StoreHealth::full ? "storage is full" : "storage is failing";
}

std::string MetricsSource::prometheus_text() const { return to_prometheus(gather()); }

Metrics MetricsSource::gather() const {
  const SharedState& shared = context_.shared;
  Metrics metrics;
  add(metrics, "healthy", health_problem().empty() ? 1 : 0, "1 if the health check passes");
  add(metrics, "uptime_seconds", (context_.now.run - context_.started_at) / std::chrono::seconds{1},
      "Time since the start");
  add(metrics, "connections", shared.connections.used(), "Open connections, logged in or not");
  add(metrics, "sessions", shared.sessions.used(), "Sessions, online and offline");
  add(metrics, "subscriptions", shared.subscriptions.used(), "Subscriptions");
  add(metrics, "retained_messages", shared.retained_messages.used(), "Retained messages, without the broker's own");
  add(metrics, "retained_bytes", shared.retained_bytes.used(), "The size of the retained messages");
  for (const auto& [name, counter, help] : summed) {
    add(metrics, name, sum_over_shards(context_, counter), help);
  }
  metrics.push_back({"dropped_messages_total", "Messages dropped, by reason", "reason"});
  for (std::size_t reason = 0; reason < drop_reason_info.size(); ++reason) {
    metrics.back().samples.push_back({std::string(drop_reason_info[reason].name), count_drops(context_, reason)});
  }
  for (const auto& [name, counter, help] : by_shard) {
    metrics.push_back({name, help, "shard"});
    for (ShardIndex shard = 0; shard < shared.shard_count; ++shard) {
      metrics.back().samples.push_back({fmt::format("{}", shard), (shared.counters[shard].*counter).read()});
    }
  }
  metrics.push_back({"bridge_up", "1 while the bridge's link is up", "bridge"});
  for (std::size_t index = 0; index < context_.config.bridges.size(); ++index) {
    metrics.back().samples.push_back({context_.config.bridges[index].name, shared.bridges_up[index].read()});
  }
  if (shared.store != nullptr) {
    add_storage(metrics, *shared.store, journal_);
  }
  add(metrics, "memory_bytes", shared.supervisor.memory_bytes(), "Memory in use");
  add(metrics, "memory_budget_bytes", memory_budget_.total_bytes(), "The memory budget");
  add(metrics, "memory_budget_used_bytes", context_.machine.memory().used_bytes,
      "Memory that counts towards the budget");
  add(metrics, "time_floor_timestamp_seconds", shared.time_floor.load().time_since_epoch().count(),
      "The earliest time against which certificates are checked");
  add(metrics, "failed_reloads_total", shared.failed_reloads.read(), "Reloads that left the old settings in force");
  add(metrics, "log_lines_left_out_total", context_.log.lines_left_out(),
      "Log lines dropped because a destination was slow or failing");
  add_queue_warnings(metrics, queue_warnings_);
  add_expiries(metrics, context_);
  std::erase_if(metrics, [](const Metric& it) { return it.samples.empty(); });
  return metrics;
}

Json to_json(const Metrics& metrics) {
  Json json = Json::object();
  for (const Metric& metric : metrics) {
    Json::object_t labelled;
    for (const auto& [label, value] : metric.samples) {
      labelled.emplace_back(label, value);  // Unlike operator[], this does not search the earlier labels.
    }
    json[std::string(metric.name)] =
        metric.label_name.empty() ? Json(metric.samples.front().value) : Json(std::move(labelled));
  }
  return json;
}

std::string to_prometheus(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, help, label_name, samples] : metrics) {
    text += fmt::format("# HELP ternmq_{0} {1}.\n# TYPE ternmq_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [label, value] : samples) {
      const std::string labels =
          label_name.empty() ? "" : fmt::format("{{{}=\"{}\"}}", label_name, to_label_text(label));
      text += fmt::format("ternmq_{}{} {}\n", name, labels, value);
    }
  }
  return text;
}

}  // namespace ternmq::broker
