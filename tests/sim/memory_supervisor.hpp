// A Supervisor whose files are a value in memory. The microbenchmarks use it too.
#pragma once
#include <stdexcept>

#include "base/log_ring.hpp"
#include "tls/openssl_setup.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::test {

class MemorySupervisor final : public Supervisor, public LogSink {
 public:
  explicit MemorySupervisor(config::Config config) : files(std::move(config)) {
    const auto setup = MemorySupervisor::prepare(files);
    if (!setup) {
      throw std::runtime_error(setup.error());
    }
    first_setup_ = *setup;
  }

  SharedSetup first_setup() override { return first_setup_; }
  void ask_to_reload() override { wants_reload_ = true; }
  std::optional<std::expected<config::Config, std::string>> take_reloaded() override {
    return std::exchange(wants_reload_, false) ? std::optional(files) : std::nullopt;
  }
  std::expected<config::Config, std::string> unpack(Bytes packed, const config::Config& /*own*/) override {
    auto opened = tls::open_packed_config(packed);
    return opened ? std::expected<config::Config, std::string>(opened->config) : std::unexpected(opened.error());
  }
  std::expected<SharedSetup, std::string> prepare(config::Config config) override {
    return tls::OpensslSetup::make(std::move(config), *this);
  }
  [[nodiscard]] bool can_start_with_stored() const override { return false; }
  std::expected<void, std::string> replace_file(const std::string& path, std::string_view content) override {
    if (path.starts_with("read-only")) {
      return std::unexpected("cannot write it");
    }
    written[path] = content;
    return {};
  }
  void configure_log(const config::Logging& /*settings*/) override {}
  std::vector<LogLine> recent_log(std::uint64_t after, std::size_t count) override {
    return ring_.latest(after, count);
  }
  std::uint64_t memory_bytes() override { return 0; }
  void restart() override { ++restarts; }

  [[nodiscard]] bool wants(LogLevel level) const override { return level > LogLevel::debug; }
  void write(LogLevel level, std::string_view line) override {
    log.append(line).push_back('\n');
    ring_.add(0, level, line);
  }

  config::Config files;
  std::map<std::string, std::string> written;
  std::string log;
  int restarts = 0;

 private:
  LogRing ring_;
  SharedSetup first_setup_;
  bool wants_reload_ = false;
};

}  // namespace ternmq::test
