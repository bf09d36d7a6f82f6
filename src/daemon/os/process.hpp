// The process's clocks, CPUs, open-file limit and user, and its link to systemd.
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

// Whether systemd started the process and expects notifications.
[[nodiscard]] bool has_service_manager();
// Re-executes the program. Under systemd it exits with the status that requests a restart instead, so that the new
// process regains the privileges that this one may have dropped.
[[noreturn]] void start_again(char** arguments);

// Sends the state to systemd, if NOTIFY_SOCKET is set. Returns whether it was sent.
bool notify_service_manager(std::string_view state);

void check_user(const config::Config& config, const config::Source& where, config::Report& report);
// Whether this user can write the directory, or create it if it is missing. If not, errno says why.
[[nodiscard]] bool may_write_directory(const std::string& path);
// If the process is root, switches to the configured user and returns that user's name. With a TOML file it first
// creates the data directory for that user.
std::string drop_privileges(const config::Config& config, const config::Source& where, config::Report& report);

void write_pid_file(const std::string& path, config::Report& report);

}  // namespace ternmq::host
