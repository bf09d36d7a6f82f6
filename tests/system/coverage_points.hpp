// Coverage points: each must occur within a few hundred seeds, or some check was never exercised.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace ternmq::simulation {

inline constexpr auto coverage_point_names = std::to_array<std::string_view>({
    "shard stalled",
    "shard overtaken in its turn",
    "connection moved",
    "frame passed between shards",
    "segment out of order",
    "segment sent again",
    "clean cut",
    "torn cut",
    "reordered cut",
    "kill",
    "cut within a write",
    "cut in recovery",
    "clean stop",
    "another shard count",
    "journal failed",
    "worker died",
    "disk filled",
    "start on a full disk",
    "queue drained on a full disk",
    "room came back",
    "storage task stalled",
    "wall clock stepped",
    "reload",
    "takeover",
    "client vanished",
    "keep-alive expired",
    "MQTT 3.1.1 login",
    "MQTT 5 login",
    "session resumed after a restart",
    "QoS 2 publish repeated",
    "QoS 2 delivery repeated",
    "PUBREL repeated",
    "large message delivered",
    "very large message delivered",
    "publish refused by storage",
    "publish denied",
    "subscription denied",
    "delivery withheld by a rule",
    "owed QoS 0 delivered",
    "owed QoS 1 delivered",
    "owed QoS 2 delivered",
    "owed message delivered by a wildcard",
    "owed message delivered after a restart",
    "owed shared message delivered",
    "owed will delivered",
    "owed retained value delivered",
    "will withdrawn",
    "retained values compared",
    "retained value audited",
    "retained deletion audited",
    "disk found empty",
});

using Tallies = std::array<std::uint64_t, coverage_point_names.size()>;

// A name that is not in the list does not compile.
struct CoveragePoint {
  consteval CoveragePoint(const char* name)
      : index(std::ranges::find(coverage_point_names, name) - coverage_point_names.begin()) {
    if (index == coverage_point_names.size()) {
      throw std::logic_error("no such situation");
    }
  }

  std::size_t index;
};

}  // namespace ternmq::simulation
