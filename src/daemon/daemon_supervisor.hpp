// The daemon's Supervisor. Files are read and written on the main thread, so that a slow disk stalls no shard.
#pragma once
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "daemon/log/daemon_log.hpp"
#include "daemon/options.hpp"
#include "daemon/os/descriptor.hpp"
#include "platform/supervisor.hpp"

namespace ternmq::host {

class DaemonSupervisor final : public Supervisor {
 public:
  // On the main thread, which must wait for SIGHUP, SIGTERM, SIGUSR1 and SIGUSR2.
  DaemonSupervisor(const Options& options, DaemonLog& log, const Descriptor& first_wake_event,
                   std::uint64_t connections_max, std::size_t memory_bytes)
      : options_(options),
        log_(log),
        first_wake_event_(first_wake_event),
        connections_max_(connections_max),
        memory_bytes_(memory_bytes) {}

  [[nodiscard]] std::expected<void, std::string> start_with(config::Config config);
  // After SIGHUP.
  void read_files();
  // After SIGUSR2.
  void run_waiting_job();
  // After SIGUSR1.
  [[nodiscard]] std::uint32_t open_shard_count() const { return open_shard_count_; }
  [[nodiscard]] bool wants_restart() const { return wants_restart_; }

  SharedSetup first_setup() override { return first_setup_; }
  void ask_to_reload() override;
  std::optional<std::expected<config::Config, std::string>> take_reloaded() override;
  std::expected<config::Config, std::string> unpack(Bytes packed, const config::Config& own) override;
  std::expected<SharedSetup, std::string> prepare(config::Config config) override;
  [[nodiscard]] bool can_start_with_stored() const override { return false; }
  void run_job(const std::function<void()>& job) override;
  std::expected<void, std::string> replace_file(const std::string& path, std::string_view content) override;
  void configure_log(const config::Logging& settings) override;
  std::vector<LogLine> recent_log(std::uint64_t after, std::size_t count) override { return log_.latest(after, count); }
  void on_shard_open() override;
  std::uint64_t memory_bytes() override;
  void restart() override;

 private:
  const Options& options_;
  DaemonLog& log_;
  const Descriptor& first_wake_event_;
  std::uint64_t connections_max_;
  std::size_t memory_bytes_;
  pthread_t main_thread_ = pthread_self();
  SharedSetup first_setup_;
  std::mutex mutex_;
  std::optional<std::expected<config::Config, std::string>> reloaded_;
  std::function<void()> job_;
  std::atomic<bool> has_reloaded_ = false;
  std::atomic<std::uint32_t> open_shard_count_ = 0;
  std::atomic<bool> wants_restart_ = false;
};

}  // namespace ternmq::host
