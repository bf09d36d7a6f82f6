// The daemon's command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "daemon/daemon.hpp"
#include "daemon/os/descriptor.hpp"
#include "daemon/os/memory_use.hpp"
#include "daemon/os/process.hpp"
#include "daemon/storage/daemon_storage.hpp"
#include "daemon/storage/storage_threads.hpp"
#include "daemon/storage/worker_process.hpp"
#include "tls/channel/contexts.hpp"

namespace {

using namespace ternmq;

struct Flags : host::Options {
  bool check = false;
  bool in_background = false;
};

void describe(CLI::App& app, Flags& flags) {
  app.add_option("-c,--config-file", flags.config_file, "A *.toml file, or under any other name a mosquitto.conf")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "the file name is empty" : ""; });
  app.add_option("-p,--port", flags.ports, "The loopback port, if no file names a listener (default 1883)")
      ->type_name("PORT")
      ->allow_extra_args(false);
  app.add_flag("-v,--verbose", flags.verbose, "Log everything");
  app.add_flag("-q,--quiet", flags.quiet, "Log nothing");
  app.add_flag("-d,--daemon", flags.in_background, "Move to the background, and return once the broker is ready");
  app.add_flag("--check,--test-config", flags.check, "Check the configuration and its files, then exit");
  app.add_option("--tls-keylog")->group("")->check([](const std::string& /*path*/) {
    return "not supported, since its file would open every TLS connection; log the keys in the client instead";
  });
  app.add_option("--address-connections-max", flags.address_connections_max,
                 "The most connections from one address (default: no limit)")
      ->check(CLI::Range(0U, 1'000'000U));
  app.add_option("--shards", flags.shards, "Threads that serve clients (default: one for each allowed CPU)")
      ->check(CLI::Range(1U, config::shards_max));
  app.add_option("--event-loop", flags.event_loop, "How to wait for the network (default auto)")
      ->check(CLI::IsMember({"auto", "io_uring", "asio"}));
  app.add_option("--control-socket", flags.control_socket, "A Unix socket on which ternmq-ctl reaches the console")
      ->type_name("PATH");
  app.add_option("--metrics", flags.metrics, "Serve /metrics and /health over HTTP, on loopback unless a host is named")
      ->type_name("[HOST:]PORT");
  app.set_version_flag("--version", "ternmq " TERNMQ_VERSION);
  app.footer("With no file, ternmq serves anonymous plain MQTT on loopback only.");
}

// Only a warning, since the broker may be started by another user, or on another machine.
void check_data_directory(const config::Config& config, config::Report& report) {
  const std::string& path = config.storage.directory;
  if (!path.empty() && !host::may_write_directory(path)) {
    report.warn({path}, "this user cannot write the data directory: " + host::error_text(),
                host::advice_on_directory(config.dialect, ""));
  }
}

int run(const Flags& flags) {
  host::Launcher launcher;
  if (flags.in_background && !flags.check) {
    launcher.move_to_background();
  }
  config::Report report;
  const config::Source where = flags.source();
  config::Config config = flags.load(report);
  if (report.errors.empty()) {
    config::Report of_keys;
    const tls::Contexts trial(config, of_keys);
    if (flags.check || !of_keys.errors.empty()) {  // Otherwise `serve` reports the same warnings itself.
      report.errors = of_keys.errors;
      report.warnings.insert(report.warnings.end(), of_keys.warnings.begin(), of_keys.warnings.end());
    }
    host::check_user(config, where, report);
    if (flags.check) {
      check_data_directory(config, report);
    }
    if (const auto key = host::read_key_file(config.storage.key_file); !key) {
      report.error(where, key.error().text, "correct key_file");
    } else if (report.errors.empty() && !flags.check &&
               host::serve(flags, config, *key, launcher, report) == host::ExitAction::restart) {
      host::start_again(flags.arguments);
    }
  }
  fmt::print(stderr, "{}", to_string(report));
  launcher.report(to_string(report));
  if (flags.check && report.errors.empty()) {
    fmt::print("{} is valid\n", where.file);
  }
  return report.errors.empty() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  host::count_in_batches();
  host::become_worker_if_asked({argv, static_cast<std::size_t>(argc)});
  host::count_openssl_memory();
  CLI::App app("A fast, lean MQTT broker.", "ternmq");
  Flags flags;
  flags.arguments = argv;
  describe(app, flags);
  CLI11_PARSE(app, argc, argv);
  return run(flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq: %s\n", error.what());
  return 1;
}
