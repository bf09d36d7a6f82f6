// ternmq-ctl top: polls the broker's status, and shows the rates between samples.
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "base/text.hpp"
#include "ctl/client/console.hpp"
#include "ctl/commands/live_commands.hpp"
#include "ctl/support/terminal.hpp"

namespace ternmq::ctl {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Sample {
  Reply status;
  Clock::time_point at;
};

std::string to_duration_text(std::uint64_t seconds) {
  return fmt::format("{}d {:02}:{:02}:{:02}", seconds / 86'400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

class Frame {
 public:
  Frame(const Sample& old, const Sample& now)
      : status_(now.status), figures_(now.status["figures"]), old_(old.status["figures"]), span_(now.at - old.at) {}

  [[nodiscard]] std::string str() const { return heading() + "\n" + traffic() + "\n" + shards() + drops(); }

 private:
  [[nodiscard]] std::string count(std::string_view name) const { return with_commas(figures_[name].number()); }
  [[nodiscard]] std::string size(std::string_view name) const { return to_size_text(figures_[name].number()); }

  [[nodiscard]] double rate(const Reply& old, const Reply& now) const {
    return static_cast<double>(now.number() - std::min(old.number(), now.number())) / span_.count();
  }

  [[nodiscard]] std::string rate_text(const Reply& old, const Reply& now) const {
    const double value = rate(old, now);
    return value > 0 && value < 10 ? fmt::format("{:.1f}", value) : with_commas(std::llround(value));
  }

  [[nodiscard]] std::string heading() const {
    std::string text = printable(
        fmt::format("ternmq {}  health: {}  up {}  {}Z", status_["version"].text, status_["health"].text,
                    to_duration_text(figures_["uptime_seconds"].number()), status_["time"].text.substr(0, 19)));
    text += fmt::format("\nclients {}  sessions {}  subscriptions {}  memory {}\n", count("clients"), count("sessions"),
                        count("subscriptions"), size("memory_bytes"));
    text += fmt::format("queued {} ({})  retained {} ({})\n", count("queued_messages"), size("queued_bytes"),
                        count("retained_messages"), size("retained_bytes"));
    if (figures_["storage_state"].exists()) {
      constexpr std::array states{"well", "behind", "full", "failing"};
      text += fmt::format("storage {}  free {} of {}  to replay {}  alarms {}\n",
                          states[std::min<std::size_t>(figures_["storage_state"].number(), states.size() - 1)],
                          size("storage_free_bytes"), size("storage_size_bytes"), size("storage_unapplied_bytes"),
                          count("storage_alarms_total"));
    }
    for (const Reply& bridge : figures_["bridge_up"].items) {
      text += fmt::format("bridge {} is {}\n", printable(bridge.name), bridge.number() != 0 ? "up" : "down");
    }
    if (figures_["certificates_expiring"].number() != 0) {
      text += fmt::format("certificates that expire soon: {}\n", count("certificates_expiring"));
    }
    return text;
  }

  [[nodiscard]] std::string traffic() const {
    constexpr auto rows = std::to_array<std::pair<const char*, std::string_view>>({
        {"messages in", "received_messages_total"},
        {"messages out", "sent_messages_total"},
        {"bytes in", "received_bytes_total"},
        {"bytes out", "sent_bytes_total"},
        {"journal bytes", "storage_journal_bytes_total"},
        {"logins", "logins_total"},
        {"refusals", "refused_connections_total"},
        {"TLS handshakes", "tls_handshakes_total"},
        {"TLS failures", "tls_failures_total"},
    });
    Table table({"TRAFFIC", "PER SECOND", "TOTAL"});
    for (const auto& [title, name] : rows) {
      if (!name.contains("bytes")) {
        table.add({title, rate_text(old_[name], figures_[name]), count(name)});
      } else if (figures_[name].exists()) {
        table.add({title, to_size_text(std::llround(rate(old_[name], figures_[name]))), size(name)});
      }
    }
    return table.str();
  }

  [[nodiscard]] std::string shards() const {
    Table table({"SHARD", "CLIENTS", "IN/S", "OUT/S"});
    for (const Reply& shard : figures_["shard_clients"].items) {
      const auto rate_of = [&](const char* name) {
        return rate_text(old_[name][shard.name], figures_[name][shard.name]);
      };
      table.add({shard.name, with_commas(shard.number()), rate_of("shard_received_messages_total"),
                 rate_of("shard_sent_messages_total")});
    }
    return table.str();
  }

  [[nodiscard]] std::string drops() const {
    constexpr std::string_view name = "dropped_messages_total";
    Table table({"DROPPED", "PER SECOND", "TOTAL"});
    bool has_any = false;
    for (const Reply& reason : figures_[name].items) {
      if (reason.number() != 0) {
        table.add({reason.name, rate_text(old_[name][reason.name], reason), with_commas(reason.number())});
        has_any = true;
      }
    }
    return "\n" + (has_any ? table.str() : "no message was dropped\n");
  }

  const Reply& status_;
  const Reply& figures_;
  const Reply& old_;
  Seconds span_;
};

// Writes over the last frame, which does not flicker as clearing the screen would.
void draw(std::string_view frame) {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  std::vector<std::string_view> lines = split(trim(frame), '\n');
  if (window.ws_row > 1 && lines.size() >= window.ws_row) {
    lines.resize(window.ws_row - 1U);
  }
  std::string text = "\x1b[H";
  for (const std::string_view line : lines) {
    text.append(line).append("\x1b[K\n");
  }
  fmt::print("{}\x1b[J", text);
}

}  // namespace

void run(const TopCommand& command) {
  const char* const terminal = secure_getenv("TERM");
  const bool is_live = isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
  Console console(command.broker);
  Sample old{console.ask("status"), Clock::now()};
  for (std::uint64_t frames = 0; command.count == 0 || frames < command.count; ++frames) {
    // On a terminal, draw the first frame soon even if the interval is long.
    std::this_thread::sleep_for(
        Seconds(is_live && frames == 0 ? std::min(command.interval_s, 0.5) : command.interval_s));
    Sample now{console.ask("status"), Clock::now()};
    if (const std::string frame = Frame(old, now).str(); is_live) {
      draw(frame);
    } else {
      fmt::print("{}{}", frames == 0 ? "" : "\n", frame);
    }
    flush_output();
    old = std::move(now);
  }
}

}  // namespace ternmq::ctl
