// ternmq-load's command line.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <random>

#include "base/text.hpp"
#include "loadgen/report.hpp"

#include "daemon/os/process.hpp"

namespace {

using namespace ternmq;
using load::Pattern;
using Count = std::uint32_t;

constexpr Count clients_max = 1'000'000;
constexpr int faults_status = 2;

struct Flags {
  load::Target target;
  Count threads = 1;
  bool json = false;
  bool quiet = false;
};

// Each has a plan of its own, since their defaults differ.
struct Workload {
  CLI::App& command;
  load::Result (*run)(load::WorkerPool&, const load::Plan&);
  load::Plan plan;

  Workload& count(const std::string& name, Count& value, const std::string& help, Count low = 1,
                  Count high = clients_max) {
    command.add_option(name, value, help)->check(CLI::Range(low, high));
    return *this;
  }

  // Unlike CLI::Range, this refuses "nan".
  Workload& number(const std::string& name, double& value, const std::string& help, double low, double high) {
    command.add_option(name, value, help)->check([=](const std::string& text) {
      const double given = std::strtod(text.c_str(), nullptr);
      return given >= low && given <= high ? "" : fmt::format("{} is not a number from {} to {}", text, low, high);
    });
    return *this;
  }
};

std::string check_length(const std::string& text) { return text.size() > UINT16_MAX ? "it has over 65535 bytes" : ""; }

std::string check_prefix(const std::string& prefix) {
  const bool is_usable =
      prefix.size() <= 1000 && is_clean_utf8(prefix) && prefix.find_first_of("+#") == std::string::npos;
  return is_usable ? "" : "a topic prefix is text of at most 1000 bytes, without + or #";
}

void add_connection_options(CLI::App& command, load::Target& target) {
  command.option_defaults()->group("Connections");
  command.add_option("--host", target.host, "The broker");
  command.add_option("--port", target.port, "Its port")->check(CLI::Range(1, 65'535));
  command.add_flag("--keep-sessions", target.keeps_sessions, "Ask for persistent sessions, which stay in the broker");
  command.add_flag("--websocket", target.uses_websocket, "Speak MQTT over WebSocket, on the path /mqtt");
  command.add_option("--source", target.sources, "Local addresses to connect from, in turn")
      ->delimiter(',')
      ->default_str("");
  const auto set_version = [&](const std::string& it) {
    target.version = it == "5" ? mqtt::Version::v5 : mqtt::Version::v311;
  };
  command.add_option_function<std::string>("--mqtt", set_version, "The protocol version")
      ->check(CLI::IsMember({"3.1.1", "5"}))
      ->default_str("3.1.1");
  command.add_option("--keep-alive", target.keep_alive_s, "The keep-alive interval, in seconds");
  auto* const user = command.add_option("--user", target.user, "Log in with this name")->check(check_length);
  command.add_option("--password", target.password, "The password for --user")->check(check_length)->needs(user);

  command.option_defaults()->group("TLS");
  const auto add_file = [&](const std::string& name, std::string& path, const std::string& help) {
    return command.add_option(name, path, help)->check(CLI::ExistingFile);
  };
  auto* const ca = add_file("--cafile", target.ca_file, "Use TLS 1.3, and trust this CA");
  auto* const certificate = add_file("--cert", target.certificate_file, "One certificate for all clients")->needs(ca);
  certificate->needs(add_file("--key", target.key_file, "Its key")->needs(certificate));
  add_file("--ca-key", target.ca_key_file, "The CA's key, to issue a new certificate for each connection")
      ->needs(ca)
      ->excludes(certificate);
  command.add_option("--group", target.group, "The key exchange");
  command.add_option("--cipher", target.cipher, "The cipher suite");
}

class CommandLine : Pinned {
 public:
  CommandLine() {
    app.require_subcommand(1);
    app.set_version_flag("--version", "ternmq-load " TERNMQ_VERSION);
    add_flows();
    add_connecting();
  }

  Workload& chosen() {
    return *std::ranges::find_if(workloads_, [](const Workload& it) { return it.command.parsed(); });
  }

  CLI::App app{"Puts an MQTT broker under load. Exits with 2 if a message was lost, repeated, reordered or altered.",
               "ternmq-load"};
  Flags flags;

 private:
  Workload& add(const std::string& name, const std::string& help, decltype(Workload::run) run, load::Plan plan) {
    CLI::App& command = *app.add_subcommand(name, help);
    Workload& it = workloads_.emplace_back(command, run, std::move(plan));
    command.option_defaults()->always_capture_default();
    add_connection_options(command, flags.target);
    command.option_defaults()->group("The run");
    it.number("--seconds", it.plan.seconds, "How long to measure", 0, 86'400);
    if (run != load::run_idle && run != load::run_storm) {
      it.number("--warm-up", it.plan.warm_up_s, "Seconds to run before measuring", 0, 3600);
    }
    it.count("--threads", flags.threads, "Threads that run the clients", 1, 256);
    command.add_option("--topic", it.plan.shape.topic_prefix, "The start of each topic")->check(check_prefix);
    command.add_option("--broker-pid", flags.target.process, "Also report this local process's CPU time and memory")
        ->check(CLI::Range(0, INT32_MAX));
    command.add_option("--broker-thread", flags.target.thread, "Also report the CPU time of this one of its threads")
        ->check(CLI::Range(0, INT32_MAX))
        ->needs("--broker-pid");
    command.add_flag("--json", flags.json, "Report in JSON");
    command.add_flag("--quiet", flags.quiet, "Show no progress");
    command.option_defaults()->group("Options");
    return it;
  }

  static Workload& with_messages(Workload& it, Count qos_max = 2) {
    it.count("--size", it.plan.payload_bytes, "Payload bytes", load::Payloads::bytes_min, 250'000'000);
    return it.count("--qos", it.plan.qos, "The QoS of publishers and subscribers", 0, qos_max);
  }

  Workload& add_flow(const std::string& name, const std::string& help, load::Shape shape) {
    Workload& it = with_messages(add(name, help, load::run_flows, {.shape = std::move(shape)}));
    it.count("--window", it.plan.window, "The most messages in flight per publisher", 1, UINT16_MAX);
    it.number("--rate", it.plan.rate, "Total messages per second, on a fixed schedule; 0 is unlimited", 0, 1e9);
    it.command.add_flag("--scatter", it.plan.is_scattered, "Give each publisher a random place in the schedule")
        ->needs("--rate");
    it.number("--p99-under", it.plan.p99_limit_ms, "Search for the highest rate that keeps p99 under so many ms", 0,
              1e6);
    it.command.get_option("--p99-under")->needs("--rate");
    it.command.add_flag("--properties", it.plan.has_properties, "Give each message three MQTT 5 properties");
    it.count("--stuck", it.plan.stuck, "Extra subscribers to all topics, which stop reading one by one", 0, 1000);
    it.count("--slow", it.plan.slow, "Extra subscribers to all topics, which read at a tenth of the rate", 0, 1000);
    it.command.get_option("--slow")->needs("--rate");
    it.command.add_flag("--one-per-write", it.plan.one_per_write, "Give each message its own write and TLS record");
    return it;
  }

  void add_flows() {
    Workload& pairs = add_flow("pairs", "Each publisher has one subscriber", {});
    pairs.count("--pairs", pairs.plan.shape.publishers, "The number of pairs");

    Workload& out = add_flow("fan-out", "Each publisher has many subscribers", {.subscribers = 100});
    out.count("--publishers", out.plan.shape.publishers, "The number of publishers, each with its own topic");
    out.count("--subscribers", out.plan.shape.subscribers, "Subscribers per publisher");

    Workload& in = add_flow("fan-in", "Many publishers share their subscribers", {Pattern::fan_in, 100});
    in.count("--publishers", in.plan.shape.publishers, "The number of publishers, each with its own topic");
    in.count("--subscribers", in.plan.shape.subscribers, "The number of subscribers; each gets every message");

    Workload& shared = add_flow("shared", "A shared subscription divides the messages", {Pattern::shared, 16, 16});
    shared.count("--publishers", shared.plan.shape.publishers, "The number of publishers, each with its own topic");
    shared.count("--members", shared.plan.shape.subscribers, "The number of group members");

    Workload& wild = add_flow("wildcards", "Each of many topics matches one filter", {Pattern::wildcards, 1, 16});
    wild.count("--publishers", wild.plan.shape.publishers, "The number of publishers, which share the topics");
    wild.count("--subscribers", wild.plan.shape.subscribers, "The number of subscribers, which share the filters");
    wild.count("--topics", wild.plan.shape.topics, "The number of topics, used in scattered order", 1, 1'000'000'000);
    wild.count("--subscriptions", wild.plan.shape.subscriptions, "The total number of subscriptions", 1, 100'000'000);

    with_messages(add("ping-pong", "One message at a time, for its latency", load::run_flows, {.window = 1}));

    Workload& retained = add("retained", "Fetch retained messages again and again", load::run_retained,
                             {.shape = {.topics = 10'000}, .window = 20});
    with_messages(retained, 1)
        .count("--topics", retained.plan.shape.topics, "The number of retained topics", 1, 100'000'000);
    retained.count("--subscribers", retained.plan.shape.subscribers,
                   "The number of subscribers; each fetches every topic");
  }

  void add_connecting() {
    Workload& handshakes =
        add("handshakes", "Connect and disconnect repeatedly", load::run_handshakes, {.connections = 16});
    handshakes.count("--at-once", handshakes.plan.connections, "Concurrent connections");
    Workload& surge =
        add("surge", "New clients connect at a fixed rate, even under overload", load::run_surge, {.rate = 1000});
    surge.number("--rate", surge.plan.rate, "New clients per second", 1, 1e6);
    Workload& storm = add("storm", "All clients lose their connections and reconnect at once", load::run_storm, {});
    storm.count("--connections", storm.plan.connections, "The number of connections");
    for (Workload* const it : {&handshakes, &storm}) {
      it->command.add_flag("--resume", it->plan.resumes, "Offer the last session's ticket")->needs("--cafile");
      it->count("--certificates", flags.target.certificates, "Each thread reuses this many, as returning devices do",
                0);
      it->command.get_option("--certificates")->needs("--ca-key");
    }
    Workload& idle = add("idle", "Connect, and stay idle", load::run_idle, {});
    idle.count("--connections", idle.plan.connections, "The number of connections", 1, 10'000'000);
    idle.count("--warm-up-connections", idle.plan.warm_up_connections,
               "Extra connections that are made first, and not measured", 0);
    idle.command.add_flag("--subscribe", idle.plan.subscribes, "Each client subscribes to a topic of its own");
  }

  std::deque<Workload> workloads_;
};

void check_sizes(const load::Plan& plan) {
  if (std::uint64_t{plan.window} * plan.payload_bytes > 512 * mib) {
    throw std::runtime_error("--window times --size may be 512 MiB at most");
  }
  if (std::uint64_t{plan.shape.publishers} * plan.shape.subscribers > 10'000'000) {
    throw std::runtime_error("publishers times subscribers may be 10,000,000 at most");
  }
  if (plan.rate > 0 && plan.rate < 0.01) {
    throw std::runtime_error("--rate must be at least 0.01");
  }
}

int run(const Workload& workload, Flags& flags) {
  const load::Plan& plan = workload.plan;
  check_sizes(plan);
  if (plan.has_properties && flags.target.version != mqtt::Version::v5) {
    throw std::runtime_error("--properties needs --mqtt 5");
  }
  host::raise_open_file_limit();
  flags.target.run_name = fmt::format("{:06x}", std::random_device{}() % (1U << 24));
  flags.target.issues_services = workload.run == load::run_flows || workload.run == load::run_retained;
  load::resident_bytes(flags.target.process);  // Fail early on a wrong process id.
  load::WorkerPool workers(flags.target, flags.threads, !flags.quiet);
  const load::Result result = workload.run(workers, plan);
  const std::string& name = workload.command.get_name();
  load::print_report({name, workers.loop_of(0).negotiated(), plan.rate == 0 && name != "ping-pong"}, result,
                     flags.json);
  return !result.messages || result.messages->is_clean() ? 0 : faults_status;
}

}  // namespace

int main(int argc, char** argv) try {
  CommandLine command_line;
  CLI11_PARSE(command_line.app, argc, argv);
  return run(command_line.chosen(), command_line.flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq-load: %s\n", error.what());
  return 1;
}
