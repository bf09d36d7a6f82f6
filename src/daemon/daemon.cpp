#include "daemon/daemon.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "base/hardening.hpp"
#include "base/text.hpp"
#include "broker/state/shared_state.hpp"
#include "daemon/daemon_supervisor.hpp"
#include "daemon/io/event_loop.hpp"
#include "daemon/log/daemon_log.hpp"
#include "daemon/new_security_file.hpp"
#include "daemon/os/process.hpp"
#include "daemon/os/sandbox.hpp"
#include "daemon/storage/daemon_storage.hpp"
#include "daemon/watchdog.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::host {
namespace {

using Loops = std::vector<std::unique_ptr<EventLoop>>;

sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return signals;
}

// Handles signals until told to stop. If the watchdog ends the wait instead, returns a description of the hang.
std::optional<std::string> await_stop(const sigset_t& signals, DaemonSupervisor& supervisor, Watchdog& watchdog,
                                      std::uint32_t shard_count, std::function<void()> announce_ready) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(watchdog.period());
  const timespec period{seconds.count(), (watchdog.period() - seconds).count()};
  for (int signal = 0; signal != SIGTERM && signal != SIGINT;) {
    signal = sigtimedwait(&signals, nullptr, &period);
    if (signal == SIGHUP) {
      supervisor.read_files();
    } else if (signal == SIGUSR2) {
      supervisor.run_waiting_job();
    } else if (signal == SIGUSR1 && announce_ready && supervisor.open_shard_count() == shard_count) {
      std::exchange(announce_ready, {})();
    } else if (signal < 0 && errno == EAGAIN) {
      if (auto hang = watchdog.find_hang()) {
        return hang;
      }
      return_freed_memory();
    }
  }
  return std::nullopt;
}

// The hung shard cannot be stopped, and may hold the log's lock. What was acknowledged is on disk.
[[noreturn]] void restart_after(const std::string& hang, const Options& options, const std::vector<Port>& ports,
                                LogSink& log) {
  const auto logged =
      std::async(std::launch::async, [&] { log.print(LogLevel::error, "{}, so the broker restarts", hang); });
  logged.wait_for(std::chrono::seconds{2});
  release_ports(ports);
  start_again(options.arguments);
}

void enable_seccomp(const config::Server& server, LogSink& log) {
  if (!server.seccomp || !is_hardened) {
    return;
  }
  if (const auto forbidden = forbid_unneeded_calls(!has_service_manager()); !forbidden) {
    log.print(LogLevel::warning, "the daemon runs without its seccomp filter: {}", forbidden.error());
  }
}

// Mosquitto serves without its log file. A TOML file that names one gets it, or no broker.
bool open_log(DaemonLog& log, const config::Config& config, const std::string& user, const config::Source& where,
              config::Report& report) {
  const auto opened = log.open();
  if (opened) {
    return true;
  }
  const std::string fix = fmt::format("let {} write there", user.empty() ? "this user" : user);
  config::Logging instead = config.log;
  instead.file.clear();
  instead.to_stderr = true;
  if (config.dialect != config::Dialect::mosquitto || !log.open(instead)) {
    report.error(where, opened.error(), fix);
    return false;
  }
  log.write(LogLevel::error, fmt::format("{}, so the log goes to standard error; {}, and reload", opened.error(), fix));
  return true;
}

// Caps connections below the open-file limit, so that the shards refuse them with a reason before accept fails.
std::uint64_t room_for_connections(const config::Config& config, std::uint64_t open_files, std::size_t files_of_shards,
                                   LogSink& log) {
  constexpr std::uint64_t worth_a_warning = 10'000;
  const std::size_t own_files = (config.storage.directory.empty() ? 24 : 120) + files_of_shards + config.bridges.size();
  const std::uint64_t room = open_files > own_files ? open_files - own_files : 1;
  if (room < config.limits.connections_max) {
    log.print(
        room < worth_a_warning ? LogLevel::warning : LogLevel::info,
        "the open-file limit of {} leaves room for {} connections; for more, raise it with ulimit -n or LimitNOFILE",
        open_files, room);
  }
  return room;
}

void log_ports(const std::vector<Port>& ports, const config::Config& config, LogSink& log) {
  constexpr std::array protocols{"", ", WebSocket", ", HTTP"};
  for (const Port& port : ports) {
    const config::Listener& listener = config.listeners[port.listener];
    const std::string_view transport = listener.transport == config::Transport::tls ? "TLS" : "plain";
    log.print(LogLevel::info, "listening on {} ({}{})", port.path.empty() ? to_string(port.local) : quote(port.path),
              listener.is_control ? "control" : transport, protocols[std::to_underlying(listener.protocol)]);
  }
}

// Returns the name of the event loop that was chosen.
std::string_view make_loops(Loops& loops, const LoopDeps& loop_deps, config::EventLoop wanted,
                            const config::Source& where, config::Report& report) {
  while (wanted != config::EventLoop::asio && loops.size() < loop_deps.wake_events.size()) {
    auto loop = make_uring_loop(loop_deps, static_cast<ShardIndex>(loops.size()));
    if (loop) {
      loops.push_back(std::move(*loop));
    } else if (wanted == config::EventLoop::io_uring) {
      report.error(where, "io_uring is not available: " + loop.error(), "allow it, or set the event loop to auto");
      return {};
    } else {
      loop_deps.log.print(LogLevel::warning, "io_uring is not available ({}), so the Boost.Asio loop takes over",
                          loop.error());
      wanted = config::EventLoop::asio;
      loops.clear();
    }
  }
  while (loops.size() < loop_deps.wake_events.size()) {
    loops.push_back(make_asio_loop(loop_deps, static_cast<ShardIndex>(loops.size())));
  }
  return wanted == config::EventLoop::asio ? "Boost.Asio" : "io_uring";
}

void log_drops(const std::vector<broker::DropCounts>& by_shard, LogSink& log) {
  std::string totals;
  for (std::size_t reason = 0; reason < broker::drop_reason_info.size(); ++reason) {
    std::uint64_t total = 0;
    for (const broker::DropCounts& counts : by_shard) {
      total += counts[reason];
    }
    if (total != 0) {
      totals += fmt::format(" {}={}", broker::drop_reason_info[reason].name, total);
    }
  }
  log.print(LogLevel::info, "stopped; messages dropped:{}", totals.empty() ? " none" : totals);
}

class ShardThreads : Pinned {
 public:
  ShardThreads(Supervisor& supervisor, const Loops& loops, Store* store, LogSink& log)
      : shared_(supervisor, static_cast<std::uint32_t>(loops.size()), *tls::make_crypto(*supervisor.first_setup()),
                store),
        drops_(loops.size()) {
    for (ShardIndex index = 0; index < loops.size(); ++index) {
      threads_.emplace_back([&, index] {
        pthread_setname_np(pthread_self(), fmt::format("shard-{}", index).c_str());
        count_in_batches();
        const OpensslSpares spares;
        const std::unique_ptr<Crypto> crypto = tls::make_crypto(*shared_.first_setup);
        broker::Shard shard(shared_, index, *loops[index], *crypto, log);
        loops[index]->run(shard);
        drops_[index] = shard.drops();
      });
    }
  }

  [[nodiscard]] Watchdog make_watchdog(Duration limit) {
    Watchdog watchdog(shared_, limit);
    for (std::jthread& thread : threads_) {
      watchdog.watch(thread.native_handle());
    }
    return watchdog;
  }

  const std::vector<broker::DropCounts>& join() {
    threads_.clear();
    return drops_;
  }

 private:
  broker::SharedState shared_;
  std::vector<broker::DropCounts> drops_;
  std::vector<std::jthread> threads_;
};

}  // namespace

ExitAction serve(const Options& options, config::Config& config, const std::optional<storage::DiskKey>& key,
                 Launcher& launcher, config::Report& report) {
  const config::Source where = options.source();
  const sigset_t signals = block_signals();
  const std::uint64_t open_files = raise_open_file_limit();
  const std::uint32_t shard_count =
      config.server.shards != 0 ? config.server.shards : std::min(allowed_cpu_count(), config::shards_max);
  std::vector<Port> ports = open_ports(config, shard_count, report);
  if (report.errors.empty() && !config.server.pid_file.empty()) {
    write_pid_file(config.server.pid_file, report);
  }
  const std::string user = drop_privileges(config, where, report);
  drop_capabilities();
  if (report.errors.empty()) {
    open_unix_sockets(config, shard_count, ports, report);
  }
  if (!report.errors.empty()) {
    return ExitAction::stop;
  }
  DaemonLog log(config.log);
  if (!open_log(log, config, user, where, report)) {
    return ExitAction::stop;
  }
  std::ignore = config::conclude(std::exchange(report, {}), log);
  create_security_file(config.access, log, report);

  std::vector<Descriptor> wake_events;
  while (wake_events.size() < shard_count) {
    if (!wake_events.emplace_back(eventfd(0, EFD_CLOEXEC))) {
      report.error(where, "cannot start a shard: " + error_text(), "raise the open-file limit");
      return ExitAction::stop;
    }
  }
  std::atomic<bool> is_stopping = false;
  const std::size_t memory_bytes = memory_for_broker();
  const std::size_t share_bytes = config.limits.memory_within(memory_bytes) / shard_count;
  const LoopDeps loop_deps{.ports = ports,
                           .wake_events = wake_events,
                           .is_stopping = is_stopping,
                           .log = log,
                           .gather_time = std::chrono::microseconds{config.server.gather_us},
                           .memory_bytes = memory_bytes,
                           // Not counted as allocated, so it must fit above the memory budget's highest watermark.
                           .receive_bytes = share_bytes / 32};
  // Free blocks cached in the pool count against the memory budget.
  BlockPool::limit_kept_bytes(share_bytes / 48);
  Loops loops;
  const std::string_view loop_name = make_loops(loops, loop_deps, config.server.event_loop, where, report);
  DaemonSupervisor supervisor(options, log, wake_events.front(),
                              room_for_connections(config, open_files, shard_count * (7 + 2 * ports.size()), log),
                              loop_deps.memory_bytes);
  if (const auto started = supervisor.start_with(config); !started) {
    report.error(where, started.error(), "correct it");
  }
  if (!report.errors.empty()) {
    return ExitAction::stop;
  }

  enable_seccomp(config.server, log);
  DaemonStorage storage([&](ShardIndex shard) { ring(wake_events[shard]); });
  if (const auto opened = storage.open(config, key, shard_count, log); !opened) {
    report.error({config.storage.directory}, "storage cannot start: " + opened.error().text,
                 advice_on_directory(config.dialect, user) + "; to inspect the directory, run ternmq-ctl disk check");
    return ExitAction::stop;
  }
  log_ports(ports, config, log);
  ShardThreads threads(supervisor, loops, storage.store(), log);
  const auto announce_ready = [&] {
    log.print(LogLevel::info, "ternmq {} is ready: {} {} on {}{}", TERNMQ_VERSION, shard_count,
              shard_count == 1 ? "shard" : "shards", loop_name, user.empty() ? "" : ", as the user " + user);
    notify_service_manager("READY=1");
    launcher.report_ready();
  };
  Watchdog watchdog = threads.make_watchdog(std::chrono::seconds{config.server.watchdog_s});
  if (const auto hang = await_stop(signals, supervisor, watchdog, shard_count, announce_ready)) {
    restart_after(*hang, options, ports, log);
  }
  notify_service_manager("STOPPING=1");
  log.print(LogLevel::info, "stopping");
  is_stopping.store(true);
  std::ranges::for_each(wake_events, ring);
  const std::vector<broker::DropCounts>& drops = threads.join();
  storage.close();
  log_drops(drops, log);
  release_ports(ports);
  if (!config.server.pid_file.empty()) {
    ::unlink(config.server.pid_file.c_str());
  }
  return supervisor.wants_restart() ? ExitAction::restart : ExitAction::stop;
}

}  // namespace ternmq::host
