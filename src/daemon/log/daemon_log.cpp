#include "daemon/log/daemon_log.hpp"

#include <array>
#include <csignal>

#include "base/bug_reporter.hpp"
#include "daemon/log/log_writers.hpp"

namespace ternmq::host {
namespace {

constexpr std::array fatal_signals{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

std::array<struct sigaction, fatal_signals.size()> former_actions;
std::atomic<LogWriters*> writers_of_process = nullptr;
std::atomic<bool> is_restart_near = false;

void restore_signals() {
  for (std::size_t at = 0; at < fatal_signals.size(); ++at) {
    sigaction(fatal_signals[at], &former_actions[at], nullptr);
  }
}

void flush_and_crash(int signal, siginfo_t* cause, void* /*context*/) {
  if (LogWriters* const writers = writers_of_process) {
    writers->flush();
  }
  restore_signals();
  // A hardware fault recurs on return, so a core dump or a sanitizer shows the real location.
  if (cause->si_code <= 0 || signal == SIGTRAP) {
    raise(signal);
  }
}

}  // namespace

DaemonLog::DaemonLog(config::Logging settings)
    : wanted_levels_(settings.wanted_levels()), writers_(std::make_shared<LogWriters>(std::move(settings))) {
  writers_of_process = writers_.get();
  bug_reporter = [](const char* line) { writers_of_process.load()->add_bug(line); };
  struct sigaction action{};
  action.sa_sigaction = flush_and_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (std::size_t at = 0; at < fatal_signals.size(); ++at) {
    sigaction(fatal_signals[at], &action, &former_actions[at]);
  }
}

DaemonLog::~DaemonLog() {
  writers_->flush();
  restore_signals();
  bug_reporter = nullptr;
  writers_of_process = nullptr;
  writers_->end();
}

std::expected<void, std::string> DaemonLog::open() { return writers_->reopen(); }

std::expected<void, std::string> DaemonLog::open(const config::Logging& settings) {
  wanted_levels_ = settings.wanted_levels();
  return writers_->configure(settings);
}

void DaemonLog::expect_restart() { is_restart_near = true; }

std::vector<LogLine> DaemonLog::latest(std::uint64_t after, std::size_t count) {
  return writers_->latest(after, count);
}

bool DaemonLog::wants(LogLevel level) const {
  return (wanted_levels_.load(std::memory_order_relaxed) >> std::to_underlying(level) & 1) != 0;
}

void DaemonLog::write(LogLevel level, std::string_view line) {
  writers_->add(level, line);
  if (level == LogLevel::error && is_restart_near) {
    writers_->flush();
  }
}

std::uint64_t DaemonLog::lines_left_out() const { return writers_->lines_left_out(); }

}  // namespace ternmq::host
