#include "platform/linux/daemon_log.hpp"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include <array>
#include <ctime>

#include "platform/linux/process.hpp"

namespace ternmq::host {
namespace {

// The time as log_timestamp_format gives it, in strftime's terms.
class OwnTimestamp final : public spdlog::custom_flag_formatter {
 public:
  explicit OwnTimestamp(std::string format) : format_(std::move(format)) {}

  void format(const spdlog::details::log_msg& /*message*/, const std::tm& time, spdlog::memory_buf_t& out) override {
    std::array<char, 128> text{};
    out.append(text.data(), text.data() + std::strftime(text.data(), text.size(), format_.c_str(), &time));
  }
  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<OwnTimestamp>(format_);
  }

 private:
  std::string format_;
};

std::unique_ptr<spdlog::formatter> make_formatter(const config::Logging& settings) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  const std::string time = settings.timestamp_format.empty() ? "%Y-%m-%dT%H:%M:%S.%e%z " : "%* ";
  formatter->add_flag<OwnTimestamp>('*', settings.timestamp_format)
      .set_pattern(settings.format == config::LogFormat::json ? "%v" : (settings.timestamps ? time : "") + "%l: %v");
  return formatter;
}

}  // namespace

DaemonLog::DaemonLog(config::Logging settings)
    : wanted_levels_(settings.wanted_levels()), settings_(std::move(settings)) {}
DaemonLog::~DaemonLog() = default;

std::expected<void, std::string> DaemonLog::open() {
  std::unique_lock lock(mutex_);
  const config::Logging settings = settings_;
  lock.unlock();
  return open(settings);
}

std::expected<void, std::string> DaemonLog::open(const config::Logging& settings) {
  namespace sinks = spdlog::sinks;
  wanted_levels_ = settings.wanted_levels();
  auto logger = std::make_unique<spdlog::logger>("ternmq");
  if (!settings.file.empty()) {
    try {
      logger->sinks().push_back(std::make_shared<sinks::basic_file_sink_st>(settings.file));
    } catch (const spdlog::spdlog_ex& error) {
      return std::unexpected(error.what());
    }
  }
  const std::scoped_lock lock(mutex_);
  logger_.reset();  // Its syslog sink closes the connection that the new one is about to open.
  if (settings.to_stderr) {
    logger->sinks().push_back(std::make_shared<sinks::stderr_sink_st>());
  }
  if (settings.to_stdout) {
    logger->sinks().push_back(std::make_shared<sinks::stdout_sink_st>());
  }
  if (settings.to_syslog) {
    logger->sinks().push_back(
        std::make_shared<sinks::syslog_sink_st>("ternmq", LOG_PID, settings.syslog_facility << 3, false));
  }
  logger->set_formatter(make_formatter(settings));
  logger->set_level(spdlog::level::debug);
  logger->flush_on(spdlog::level::debug);
  settings_ = settings;
  logger_ = std::move(logger);
  return {};
}

bool DaemonLog::wants(LogLevel level) const {
  return (wanted_levels_.load(std::memory_order_relaxed) >> std::to_underlying(level) & 1) != 0;
}

std::vector<LogLine> DaemonLog::latest(std::uint64_t after, std::size_t count) {
  const std::scoped_lock lock(mutex_);
  return ring_.latest(after, count);
}

void DaemonLog::write(LogLevel level, std::string_view line) {
  using namespace spdlog::level;
  constexpr std::array levels{debug, info, info, warn, err};
  const std::scoped_lock lock(mutex_);
  const StoredTime now = read_clocks().stored();
  ring_.add(now, level, line);
  const std::string json =
      settings_.format == config::LogFormat::json ? LogLine{0, now, level, std::string(line)}.to_json().str() : "";
  logger_->log(levels[static_cast<std::size_t>(level)], spdlog::string_view_t(json.empty() ? line : json));
}

}  // namespace ternmq::host
