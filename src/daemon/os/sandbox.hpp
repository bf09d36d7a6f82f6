// Drops the capabilities and system calls that the daemon does not need. New threads and processes inherit both limits.
#pragma once
#include <expected>
#include <string>

namespace ternmq::host {

// For a daemon that stays root. It keeps only its access to files, low ports and locked memory.
void drop_capabilities();

// Installs a seccomp allow list. Other calls fail with ENOSYS. A daemon that restarts itself needs a few more.
[[nodiscard]] std::expected<void, std::string> forbid_unneeded_calls(bool restarts_itself);

}  // namespace ternmq::host
