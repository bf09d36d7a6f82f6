// Runs the daemon in the background. The command that started it ends once the daemon is ready or has failed.
#pragma once
#include <string_view>

#include "daemon/os/descriptor.hpp"

namespace ternmq::host {

class Launcher {
 public:
  // Call this before any thread starts. It returns only in the new process, whose standard streams are /dev/null.
  void move_to_background();
  // These two do nothing in the foreground, or after the first call.
  void report_ready() { report(ready); }
  void report(std::string_view failure);

 private:
  static constexpr std::string_view ready = "\n";

  Descriptor socket_;
};

}  // namespace ternmq::host
