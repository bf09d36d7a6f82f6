// A run's two halves.
#pragma once
#include "system/world.hpp"

namespace ternmq::simulation {

inline constexpr std::array plain_topics{"t/a/x", "t/a/y", "t/b/x", "t/b/y"};
inline constexpr std::array retained_topics{"r/a/x", "r/b/x", "r/b/y"};
inline constexpr std::array shared_topics{"jobs/a", "jobs/b"};

// Clients act at random while faults are injected.
void run_fault_phase(World& world);
// No more faults: every required message must arrive, and once the clients have left nothing may remain.
void run_quiet_phase(World& world);

}  // namespace ternmq::simulation
