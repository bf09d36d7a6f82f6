// Takes from the daemon the rights that it does not need. Both bind the calling thread and all that it starts.
#pragma once
#include <expected>
#include <string>

namespace ternmq::host {

// For a daemon that stays root. It keeps only its access to files, low ports and locked memory.
void drop_capabilities();

// Any other system call then fails with ENOSYS. A daemon that restarts itself needs a few more.
[[nodiscard]] std::expected<void, std::string> forbid_unneeded_calls(bool restarts_itself);

}  // namespace ternmq::host
