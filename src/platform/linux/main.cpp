// The daemon's command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "config/load.hpp"
#include "platform/linux/daemon.hpp"
#include "platform/linux/host_files.hpp"
#include "platform/linux/process.hpp"
#include "platform/linux/storage_threads.hpp"
#include "platform/linux/worker_process.hpp"
#include "tls/contexts.hpp"

namespace {

using namespace ternmq;

struct Flags {
  std::string config_file;
  std::vector<std::uint16_t> ports;
  bool verbose = false;
  bool check = false;
  std::optional<std::uint32_t> shards;
  std::string event_loop;
};

void describe(CLI::App& app, Flags& flags) {
  app.add_option("-c,--config-file", flags.config_file, "A *.toml file, or under any other name a mosquitto.conf")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "the file name is empty" : ""; });
  app.add_option("-p,--port", flags.ports, "The loopback port, if no file names a listener (default 1883)")
      ->type_name("PORT")
      ->allow_extra_args(false);
  app.add_flag("-v,--verbose", flags.verbose, "Log everything");
  app.add_flag("--check", flags.check, "Check the configuration and its files, then exit");
  app.add_option("--shards", flags.shards, "Threads that serve clients (default: one for each allowed CPU)")
      ->check(CLI::Range(1U, config::shards_max));
  app.add_option("--event-loop", flags.event_loop, "How to wait for the network (default auto)")
      ->check(CLI::IsMember({"auto", "io_uring", "asio"}));
  app.set_version_flag("--version", "ternmq " TERNMQ_VERSION);
  app.footer("With no file, ternmq serves anonymous plain MQTT on loopback only.");
}

void apply(const Flags& flags, config::Config& config) {
  config.server.shards = flags.shards.value_or(config.server.shards);
  if (!flags.event_loop.empty()) {
    using enum config::EventLoop;
    const config::EventLoop named = flags.event_loop == "asio" ? asio : io_uring;
    config.server.event_loop = flags.event_loop == "auto" ? automatic : named;
  }
  if (flags.verbose) {
    config.log.level = LogLevel::debug;
    config.log.muted_levels = 0;
  }
}

int run(const Flags& flags) {
  host::HostFiles files;
  config::Report report;
  const config::Source where{flags.config_file.empty() ? "the command line" : flags.config_file};
  config::Config config = config::load(files, flags.config_file, flags.ports, report);
  apply(flags, config);
  if (report.errors.empty()) {
    const tls::Contexts contexts(config, report);
    host::check_user(config, where, report);
    if (const auto key = host::read_key_file(config.storage.key_file); !key) {
      report.error(where, key.error().text, "correct key_file");
    } else if (report.errors.empty() && !flags.check) {
      host::serve(config, contexts, *key, where, report);
    }
  }
  fmt::print(stderr, "{}", to_string(report));
  if (flags.check && report.errors.empty()) {
    fmt::print("{} is valid\n", where.file);
  }
  return report.errors.empty() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  host::become_worker_if_asked({argv, static_cast<std::size_t>(argc)});
  CLI::App app("A fast, lean MQTT broker.", "ternmq");
  Flags flags;
  describe(app, flags);
  CLI11_PARSE(app, argc, argv);
  return run(flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq: %s\n", error.what());
  return 1;
}
