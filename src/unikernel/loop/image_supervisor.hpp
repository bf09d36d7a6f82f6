// The unikernel's Supervisor. Its base configuration is the one in the image, which never changes while it runs.
#pragma once
#include <atomic>

#include "platform/supervisor.hpp"
#include "unikernel/sys/console_log.hpp"

namespace ternmq::unikernel {

class ImageSupervisor final : public Supervisor {
 public:
  // Refuses to serve if the configuration cannot be used.
  ImageSupervisor(config::Config config, std::uint32_t shard_count, bool has_disk, ConsoleLog& log);

  // A restart stops the shards first, so that clients are notified and their wills are cancelled.
  [[nodiscard]] bool is_stopping() const { return is_stopping_.load(std::memory_order_relaxed); }
  void note_shard_stopped() { ++stopped_shards_; }
  // Called on the first shard while stopping. Returns when to call it again.
  [[nodiscard]] RunTime restart_when_stopped(RunTime now);

  SharedSetup first_setup() override { return first_setup_; }
  void ask_to_reload() override;
  std::optional<std::expected<config::Config, std::string>> take_reloaded() override;
  std::expected<config::Config, std::string> unpack(Bytes packed, const config::Config& own) override;
  std::expected<SharedSetup, std::string> prepare(config::Config config) override;
  [[nodiscard]] bool can_start_with_stored() const override { return true; }
  void configure_log(const config::Logging& settings) override { log_.configure(settings); }
  std::vector<LogLine> recent_log(std::uint64_t after, std::size_t count) override { return log_.latest(after, count); }
  std::uint64_t memory_bytes() override;
  void restart() override;

 private:
  ConsoleLog& log_;
  std::uint32_t shard_count_;
  bool has_disk_;
  SharedSetup first_setup_;
  bool wants_reload_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<std::uint32_t> stopped_shards_ = 0;
  RunTime restart_at_ = never;
};

}  // namespace ternmq::unikernel
