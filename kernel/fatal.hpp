// Stops the machine after a fatal error, and leaves the cause on the console.
#pragma once
#include <string_view>

namespace ternmq::kernel {

// After `mark_serving`, the machine restarts in a minute. Before it, the machine stays halted, since the same image
// would only fail again.
[[noreturn]] void stop_machine(std::string_view heading, std::string_view cause);
[[noreturn]] inline void fatal(std::string_view cause) { stop_machine("TERNMQ FATAL: ", cause); }
[[noreturn]] inline void refuse(std::string_view cause) { stop_machine("ternmq is refusing to serve: ", cause); }

// A console is often public, and an address would reveal the randomised layout. So fault reports show addresses only
// with `fault-addresses` on the command line.
void show_addresses(bool shows);
[[nodiscard]] bool shows_addresses();

void mark_serving();
[[nodiscard]] bool is_stopping();

}  // namespace ternmq::kernel
