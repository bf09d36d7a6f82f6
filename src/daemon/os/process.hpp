// The process's standing with the system: its CPUs, its open files, its user.
#pragma once
#include <cstdint>
#include <string>

#include "config/model/config.hpp"

namespace ternmq::host {

Now read_clocks();

std::uint32_t allowed_cpu_count();

// Raises the limit as far as it is allowed, and returns it.
std::uint64_t raise_open_file_limit();

std::uint64_t resident_bytes();

// Whether systemd has started it, and waits to be told.
[[nodiscard]] bool has_service_manager();
// Runs the program again, or under systemd ends with the status that asks for that: a new process gets the unit's
// privileges back, which this one may have dropped.
[[noreturn]] void start_again(char** arguments);

// Tells systemd, if it has asked to be told. Returns whether it has.
bool notify_service_manager(std::string_view state);

void check_user(const config::Config& config, const config::Source& where, config::Report& report);
// Or make it, if it is missing. If not, errno says why.
[[nodiscard]] bool may_write_directory(const std::string& path);
// Does nothing unless the process is root, which first makes a TOML file's data directory for the user. Returns the
// name of the user that it has become.
std::string drop_privileges(const config::Config& config, const config::Source& where, config::Report& report);

void write_pid_file(const std::string& path, config::Report& report);

}  // namespace ternmq::host
