// The database worker as a child process: this program re-executed, without the broker's files, network or keys.
#pragma once
#include <sys/types.h>

#include <span>

#include "daemon/os/descriptor.hpp"
#include "storage/volume/worker_link.hpp"

namespace ternmq::host {

// A program that starts workers calls this first in `main`. In a worker it does not return.
void become_worker_if_asked(std::span<char*> arguments);
// From now on this process can only use memory, and talk on the socket. False if the kernel refuses.
[[nodiscard]] bool enter_sandbox(int socket);

class WorkerProcess final : public storage::WorkerLink {
 public:
  ~WorkerProcess() override { WorkerProcess::stop(); }

  storage::Outcome<> restart() override;
  void stop() override;
  [[nodiscard]] std::size_t memory_bytes() const override { return 96 * mib; }
  MutableBytes window() override { return window_; }
  Turn exchange(Duration limit) override;

 private:
  [[nodiscard]] Turn await_byte(Duration limit);

  pid_t process_ = 0;
  Descriptor socket_;
  MutableBytes window_;
};

}  // namespace ternmq::host
