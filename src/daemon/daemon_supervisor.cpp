#include "daemon/daemon_supervisor.hpp"

#include <sys/eventfd.h>

#include <csignal>

#include "config/model/memory_fit.hpp"
#include "config/schema/canonical.hpp"
#include "daemon/os/process.hpp"
#include "daemon/os/replace_file.hpp"
#include "tls/openssl_setup.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::host {

std::expected<void, std::string> DaemonSupervisor::start_with(config::Config config) {
  const auto setup = prepare(std::move(config));
  if (!setup) {
    return std::unexpected(setup.error());
  }
  first_setup_ = *setup;
  return {};
}

void DaemonSupervisor::read_files() {
  if (const auto opened = log_.open()) {
    log_.print(LogLevel::info, "reopened the log");
  } else {
    log_.print(LogLevel::error, "cannot reopen the log: {}", opened.error());
  }
  config::Report report;
  std::expected<config::Config, std::string> config = options_.load(report);
  if (const auto failure = config::conclude(report, log_)) {
    config = std::unexpected(*failure);
  }
  const std::scoped_lock lock(mutex_);
  reloaded_ = std::move(config);
  has_reloaded_ = true;
  eventfd_write(first_wake_event_.get(), 1);
}

void DaemonSupervisor::ask_to_reload() {
  std::ignore = take_reloaded();  // Discard an earlier result: the files may have changed since.
  pthread_kill(main_thread_, SIGHUP);
}

std::optional<std::expected<config::Config, std::string>> DaemonSupervisor::take_reloaded() {
  if (!has_reloaded_) {
    return std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  has_reloaded_ = false;
  return std::exchange(reloaded_, std::nullopt);
}

std::expected<config::Config, std::string> DaemonSupervisor::unpack(Bytes packed, const config::Config& own) {
  auto opened = tls::open_packed_config(packed);
  if (!opened) {
    return std::unexpected(opened.error());
  }
  config::Config config = config::with_host_settings(std::move(opened->config), own);
  config::Report report;
  options_.apply_to(config, report);
  return config;
}

std::expected<SharedSetup, std::string> DaemonSupervisor::prepare(config::Config config) {
  config.limits.connections_max =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(config.limits.connections_max, connections_max_));
  config::fit_to_memory(config.limits, memory_bytes_, !config.storage.directory.empty(), log_);
  return tls::OpensslSetup::make(std::move(config), log_);
}

void DaemonSupervisor::run_job(const std::function<void()>& job) {
  const std::scoped_lock lock(mutex_);
  job_ = job;
  pthread_kill(main_thread_, SIGUSR2);
}

void DaemonSupervisor::run_waiting_job() {
  std::unique_lock lock(mutex_);
  const std::function<void()> job = std::exchange(job_, {});
  lock.unlock();
  if (job) {
    job();
    eventfd_write(first_wake_event_.get(), 1);
  }
}

// The owner is not kept: the daemon has given up the right to change it.
std::expected<void, std::string> DaemonSupervisor::replace_file(const std::string& path, std::string_view content) {
  if (path.empty()) {
    return Supervisor::replace_file(path, content);
  }
  return host::replace_file(path, content, 0600, Inherits::mode);
}

void DaemonSupervisor::configure_log(const config::Logging& settings) {
  if (const auto opened = log_.open(settings); !opened) {
    log_.print(LogLevel::error, "keeping the previous log settings: {}", opened.error());
  }
}

std::uint64_t DaemonSupervisor::memory_bytes() { return resident_bytes(); }

void DaemonSupervisor::on_shard_open() {
  ++open_shard_count_;
  pthread_kill(main_thread_, SIGUSR1);
}

void DaemonSupervisor::restart() {
  wants_restart_ = true;
  pthread_kill(main_thread_, SIGTERM);  // NOLINT(bugprone-bad-signal-to-kill-thread): it is blocked, and waited for.
}

}  // namespace ternmq::host
