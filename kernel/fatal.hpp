// Ends the machine's work, and leaves the cause on the console.
#pragma once
#include <string_view>

namespace ternmq::nucleus {

// A machine that has served restarts after a minute. Any other stays halted: its image would only fail again.
[[noreturn]] void stop_machine(std::string_view heading, std::string_view cause);
[[noreturn]] inline void fatal(std::string_view cause) { stop_machine("TERNMQ FATAL: ", cause); }
[[noreturn]] inline void refuse(std::string_view cause) { stop_machine("ternmq is refusing to serve: ", cause); }

// A console is often public, and an address would tell where things were placed. So only a word on the command line
// lets a report have any.
void show_addresses(bool shows);
[[nodiscard]] bool shows_addresses();

void mark_serving();
[[nodiscard]] bool is_stopping();

}  // namespace ternmq::nucleus
