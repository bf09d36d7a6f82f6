#include "system/settings.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "support/memory_files.hpp"

namespace ternmq::simulation {

std::string draw_limits(Rng& rng) {
  std::string text = "[limits]\nconnect_timeout_s = 3600\n";
  text += fmt::format("in_flight_max = {}\n", rng.pick({1, 4, 256}));
  text += fmt::format("hold_bytes = {}\n", rng.pick({1024, 8192, 1 << 20}));
  text += fmt::format("hold_budget_ms = {}\n", rng.pick({0, 50, 1000}));
  text += fmt::format("[storage]\nbackup_interval_s = {}\n", rng.pick({0, 2, 3600}));
  text += fmt::format("[telemetry]\nfilters = ['{}']\n", rng.pick({"t/b/#", "none"}));
  return text;
}

config::Config make_config(const std::string& limits, const std::vector<Denial>& denials) {
  std::string text = limits + "[server]\nsys_interval_s = 0\n[[rule]]\npublish = ['#']\nsubscribe = ['#']\n";
  for (std::size_t identity = 0; identity < identity_count; ++identity) {
    text += fmt::format(
        "[[listener]]\nport = {}\ntransport = 'plain'\nallow_from = ['10.0.0.0/24']\nlogin = 'anonymous'\n"
        "identity = 'user-{}'\npersistent_sessions = true\n",
        port_of(identity), identity);
  }
  for (const auto& [identity, right, filter] : denials) {
    text += fmt::format("[[rule]]\neffect = 'deny'\nidentities = ['user-{}']\n{} = ['{}']\n", identity,
                        right == Right::publish ? "publish" : "subscribe", filter);
  }
  test::Loaded loaded = test::load({{"ternmq.toml", text}});
  if (!loaded.errors.empty()) {
    throw std::runtime_error(loaded.errors);
  }
  return std::move(loaded.config);
}

}  // namespace ternmq::simulation
