#include "unikernel/diagnosis/report.hpp"

namespace ternmq::unikernel::diagnosis {

void say(std::string_view label, std::string_view text) {
  constexpr std::size_t margin = 9;
  constexpr std::size_t width = 79 - margin;
  for (; !text.empty(); label = "") {
    const std::size_t gap = text.size() <= width ? text.size() : text.rfind(' ', width);
    const std::string_view row = text.substr(0, gap == 0 ? width : std::min(gap, width));
    kernel::write_line(fmt::format("{:{}}{}", label, margin, row));
    text = trim(text.substr(row.size()));
  }
}

void send(const Json& json) {
  const std::string whole = to_json_text(json);
  for (std::size_t at = 0; at < whole.size(); at += abi::text_bytes_max) {
    kernel::write(std::string_view(whole).substr(at), abi::Outlet::serial_unended);
  }
  kernel::write("", abi::Outlet::serial);
}

std::string to_rate_text(std::uint64_t bytes_per_s) { return to_size_text(bytes_per_s) + "/s"; }

std::string to_time_text(Duration span) {
  return fmt::format("{}.{:02} ms", to_us(span) / 1000, to_us(span) / 10 % 100);
}

void Report::conclude() {
  const std::string_view good =
      cautions.empty() ? "ternmq can serve on this machine." : "ternmq can serve on this machine, but:";
  const std::string_view verdict = obstacles.empty() ? good : "ternmq cannot serve on this machine:";
  kernel::write_line("");
  say("VERDICT", verdict);
  for (const std::string& obstacle : obstacles) {
    say("  Fix", obstacle);
  }
  for (const std::string& caution : cautions) {
    say("  Note", caution);
  }
  json["can_serve"] = obstacles.empty();
  json["obstacles"] = obstacles;
  json["cautions"] = cautions;
}

}  // namespace ternmq::unikernel::diagnosis
