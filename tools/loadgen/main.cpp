// ternmq-load's command line and report.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "loadgen/workloads.hpp"
#include "platform/linux/process.hpp"

namespace {

using namespace ternmq;
using Report = nlohmann::ordered_json;

struct Flags {
  load::Target target;
  load::FlowPlan plan;
  std::uint32_t at_once = 16;
  std::uint32_t idle_connections = 1000;
  pid_t broker = 0;
  bool json = false;
};

CLI::App& add_workload(CLI::App& app, const std::string& name, const std::string& help, Flags& flags) {
  CLI::App& workload = *app.add_subcommand(name, help);
  workload.option_defaults()->always_capture_default();
  load::Target& target = flags.target;
  workload.add_option("--host", target.host, "The broker");
  workload.add_option("--port", target.port, "Its port");
  const auto set_version = [&](const std::string& it) {
    target.version = it == "5" ? mqtt::Version::v5 : mqtt::Version::v311;
  };
  workload.add_option_function<std::string>("--mqtt", set_version, "The protocol version")
      ->check(CLI::IsMember({"3.1.1", "5"}))
      ->default_str("3.1.1");
  auto* const ca =
      workload.add_option("--cafile", target.ca_file, "Use TLS 1.3, and trust this CA")->check(CLI::ExistingFile);
  auto* const key = workload.add_option("--key", target.key_file, "The clients' key")->check(CLI::ExistingFile);
  key->needs(workload.add_option("--cert", target.certificate_file, "The clients' certificate")
                 ->check(CLI::ExistingFile)
                 ->needs(ca, key));
  workload.add_option("--group", target.group, "The key exchange");
  workload.add_option("--cipher", target.cipher, "The cipher suite");
  workload.add_option("--seconds", flags.plan.seconds, "How long to run")->check(CLI::Range(0.0, 1800.0));
  workload.add_option("--broker-pid", flags.broker, "Also report this local process's CPU time and memory")
      ->check(CLI::NonNegativeNumber);
  workload.add_flag("--json", flags.json, "Report in JSON");
  return workload;
}

void describe(CLI::App& app, Flags& flags) {
  app.require_subcommand(1);
  app.set_version_flag("--version", "ternmq-load " TERNMQ_VERSION);
  load::FlowPlan& plan = flags.plan;
  CLI::App& flows = add_workload(app, "flows", "Publish, and check every message that is delivered", flags);
  flows.add_option("--publishers", plan.publishers, "Each has its own topic")->check(CLI::Range(1, 100'000));
  flows.add_option("--subscribers", plan.subscribers_each, "For each publisher")->check(CLI::Range(1, 100'000));
  flows.add_option("--size", plan.payload_bytes, "Payload bytes")->check(CLI::Range(8, 250'000'000));
  flows.add_option("--qos", plan.qos, "Of both publishers and subscribers")->check(CLI::Range(0, 2));
  flows.add_option("--window", plan.window, "One publisher's messages on their way")->check(CLI::Range(1, 65'535));
  flows.add_option("--topic", plan.topic_prefix, "The start of each topic")->check([](const std::string& topic) {
    return topic.size() > 1000 ? "a topic prefix has at most 1000 bytes" : "";
  });
  flows.callback([&plan] {
    if (std::uint64_t{plan.window} * plan.payload_bytes > 512 * mib) {
      throw CLI::ValidationError("--window times --size may be 512 MiB at most");
    }
  });
  add_workload(app, "handshakes", "Connect in full and leave, over and over", flags)
      .add_option("--at-once", flags.at_once, "Connections under way")
      ->check(CLI::Range(1, 100'000));
  add_workload(app, "idle", "Connect, and stay", flags)
      .add_option("--connections", flags.idle_connections, "How many")
      ->check(CLI::Range(1, 10'000'000));
}

void add_usage(Report& report, const load::Usage& usage, std::uint64_t count, const std::string& unit) {
  const auto units = static_cast<double>(std::max<std::uint64_t>(count, 1));
  report["seconds"] = usage.seconds;
  report[unit + "s_per_second"] = static_cast<double>(count) / usage.seconds;
  report["load_cpu_share"] = usage.own_cpu_s / usage.seconds;
  if (usage.broker_cpu_s) {
    report["broker_cpu_share"] = *usage.broker_cpu_s / usage.seconds;
    report["broker_cpu_us_per_" + unit] = *usage.broker_cpu_s * 1e6 / units;
  }
}

int run(const std::string& workload, const Flags& flags) {
  host::raise_open_file_limit();
  load::Loop loop(flags.target);
  Report report{{"workload", workload}};
  bool is_clean = true;
  if (workload == "flows") {
    const load::FlowResult result = run_flows(loop, flags.target.version, flags.plan, flags.broker);
    report.update({{"published", result.published},
                   {"delivered", result.delivered},
                   {"lost", result.lost},
                   {"duplicated", result.duplicated},
                   {"reordered", result.reordered},
                   {"corrupted", result.corrupted},
                   {"unacknowledged", result.unacknowledged}});
    add_usage(report, result.usage, result.delivered, "message");
    is_clean = result.lost + result.duplicated + result.reordered + result.corrupted + result.unacknowledged == 0;
  } else {
    const bool is_idle = workload == "idle";
    const auto [usage, connections, while_idle] =
        is_idle ? run_idle(loop, flags.idle_connections, flags.plan.seconds, flags.broker)
                : run_handshakes(loop, flags.at_once, flags.plan.seconds, flags.broker);
    report["connections"] = connections;
    add_usage(report, usage, connections, "connection");
    if (is_idle && usage.broker_resident_bytes) {
      report["broker_bytes_per_connection"] = *usage.broker_resident_bytes / static_cast<std::int64_t>(connections);
      report["broker_cpu_us_per_idle_second"] = while_idle.broker_cpu_s.value_or(0) * 1e6 / while_idle.seconds;
    }
  }
  report["transport"] = loop.negotiated();
  if (flags.json) {
    fmt::print("{}\n", report.dump());
  } else {
    for (const auto& [name, value] : report.items()) {
      const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      fmt::print("{:30} {}\n", name, value.is_number_float() ? fmt::format("{:.3f}", value.get<double>()) : text);
    }
  }
  return is_clean ? 0 : 2;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Puts an MQTT broker under load. Exits with 2 if a message was lost, repeated, reordered or altered.",
               "ternmq-load");
  Flags flags;
  describe(app, flags);
  CLI11_PARSE(app, argc, argv);
  return run(app.get_subcommands().front()->get_name(), flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq-load: %s\n", error.what());
  return 1;
}
