// What management's commands do. Each can be done twice with no harm.
#pragma once
#include "broker/office.hpp"

namespace ternmq::broker {

// Within a job of the office. `done` is called once, at once or later.
void run_command(Core& core, std::string_view line, std::string_view attachment, const OnAnswer& done);

// Whether the command's effect is stored, so that a start must finish it.
[[nodiscard]] bool outlasts_restart(std::string_view line);

[[nodiscard]] std::vector<std::string> describe_commands();

}  // namespace ternmq::broker
