#include "unikernel/loop/image_supervisor.hpp"

#include "config/blob/iso_image.hpp"
#include "config/model/memory_fit.hpp"
#include "tls/openssl_setup.hpp"
#include "tls/packed_config.hpp"
#include "unikernel/runtime/allocation.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

using namespace std::chrono_literals;

ImageSupervisor::ImageSupervisor(config::Config config, std::uint32_t shard_count, bool has_disk, ConsoleLog& log)
    : log_(log), shard_count_(shard_count), has_disk_(has_disk) {
  const auto setup = ImageSupervisor::prepare(std::move(config));
  if (!setup) {
    kernel::refuse(setup.error());
  }
  first_setup_ = *setup;
}

void ImageSupervisor::ask_to_reload() {
  wants_reload_ = true;
  kernel::wake(abi::Program::broker, 0);
}

std::optional<std::expected<config::Config, std::string>> ImageSupervisor::take_reloaded() {
  if (!std::exchange(wants_reload_, false)) {
    return std::nullopt;
  }
  return first_setup_->config();
}

std::expected<config::Config, std::string> ImageSupervisor::unpack(Bytes packed, const config::Config& own) {
  auto opened = tls::open_packed_config(packed);
  if (!opened) {
    return std::unexpected(opened.error());
  }
  if (auto refusal = config::refusal_by(kernel::start().command_line.data(), opened->is_development, opened->signer)) {
    return std::unexpected(std::move(*refusal));
  }
  const config::Config& config = opened->config;
  // These settings are in use before a stored configuration can be read from the disk.
  if (config.server.shards != own.server.shards || config.storage != own.storage || config.telemetry != own.telemetry) {
    return std::unexpected("shards, [storage] and [telemetry] change only with a new image");
  }
  return std::move(opened->config);
}

std::expected<SharedSetup, std::string> ImageSupervisor::prepare(config::Config config) {
  config::fit_to_memory(config.limits, heap().total_bytes(), has_disk_, log_);
  return tls::OpensslSetup::make(std::move(config), log_);
}

std::uint64_t ImageSupervisor::memory_bytes() { return heap().total_bytes() - heap().free_bytes(); }

void ImageSupervisor::restart() {
  is_stopping_ = true;
  for (std::uint32_t cpu = 0; cpu < shard_count_; ++cpu) {
    kernel::wake(abi::Program::broker, cpu);
  }
}

RunTime ImageSupervisor::restart_when_stopped(RunTime now) {
  // All that was acknowledged is already on disk. The last half second lets the records that cancel the wills be
  // written.
  restart_at_ = std::min(restart_at_, now + (stopped_shards_ == shard_count_ ? 500ms : 6000ms));
  if (restart_at_ <= now) {
    log_.write_all();
    kernel::call(abi::Call::restart);
  }
  return now + 50ms;
}

}  // namespace ternmq::unikernel
