#include "daemon/log/log_destination.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/details/os.h>
#include <spdlog/pattern_formatter.h>
#include <syslog.h>

#include <array>
#include <ctime>
#include <filesystem>

#include "base/text.hpp"

namespace ternmq::host {
namespace {

// Formats the time with log_timestamp_format, a strftime format.
class OwnTimestamp final : public spdlog::custom_flag_formatter {
 public:
  explicit OwnTimestamp(std::string format) : format_(std::move(format)) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*unset*/, spdlog::memory_buf_t& out) override {
    // spdlog fills in the time only for its own flags.
    const std::tm time = spdlog::details::os::localtime(spdlog::log_clock::to_time_t(message.time));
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

std::expected<LogDestination, std::string> LogDestination::open(LogTarget target, const config::Logging& settings) {
  LogDestination made(target, settings);
  if (target == LogTarget::syslog) {
    closelog();
    openlog("ternmq", LOG_PID, static_cast<int>(settings.syslog_facility << 3));
  } else if (target == LogTarget::file) {
    std::error_code ignored;  // Opening the file says what is wrong.
    std::filesystem::create_directories(std::filesystem::path(settings.file).parent_path(), ignored);
    const int number = ::open(settings.file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (number < 0) {
      const std::string why = error_text();
      return std::unexpected(fmt::format("cannot open the log file {}: {}", quote(settings.file), why));
    }
    made.file_ = Descriptor(number);
  }
  return made;
}

std::size_t LogDestination::write(std::span<const LogLine> lines) const {
  using namespace spdlog::level;
  constexpr std::array levels{debug, info, info, warn, err};
  constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_INFO, LOG_WARNING, LOG_ERR};
  const auto formatter = make_formatter(settings_);
  spdlog::memory_buf_t text;
  std::vector<std::size_t> ends;
  for (const LogLine& line : lines) {
    const std::string message = settings_.format == config::LogFormat::json ? line.to_json_line() : line.text;
    if (target_ == LogTarget::syslog) {
      syslog(priorities[std::to_underlying(line.level)], "%s", message.c_str());
    } else {
      const spdlog::log_clock::time_point at{std::chrono::microseconds{line.at}};
      formatter->format({at, {}, {}, levels[std::to_underlying(line.level)], message}, text);
      ends.push_back(text.size());
    }
  }
  const std::size_t written = write_text({text.data(), text.size()});
  return static_cast<std::size_t>(ends.end() - std::ranges::upper_bound(ends, written));
}

std::size_t LogDestination::write_text(std::string_view text) const {
  const int standard = target_ == LogTarget::standard_output ? STDOUT_FILENO : STDERR_FILENO;
  pollfd outlet{.fd = file_ ? file_.get() : standard, .events = POLLOUT};
  std::size_t written = 0;
  while (written < text.size()) {
    if (const ssize_t count = ::write(outlet.fd, text.data() + written, text.size() - written); count > 0) {
      written += static_cast<std::size_t>(count);
    } else if (count < 0 && errno == EAGAIN) {  // Another user of the pipe has made it non-blocking.
      poll(&outlet, 1, -1);
    } else if (count == 0 || errno != EINTR) {
      break;
    }
  }
  return written;
}

}  // namespace ternmq::host
