// A broker under test, simulated or real.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/pinned.hpp"

namespace ternmq::test {

// A client's end of a connection.
class Wire : Pinned {
 public:
  virtual ~Wire() = default;
  virtual void write(const std::string& bytes) = 0;
  virtual void finish_writing() = 0;
  // Waits for bytes. Returns an empty string if none will come, and nullopt once the server has closed.
  virtual std::optional<std::string> read() = 0;
};

class Target : Pinned {
 public:
  virtual ~Target() = default;
  virtual std::unique_ptr<Wire> open() = 0;
};

// TERNMQ_TEST_TARGET is a kind, a colon, and the number of shards. The kinds are "simulated", the daemon's "io_uring"
// and "asio", and the unikernel's "direct", "seabios" and "ovmf". With ":stored" after the kind, storage is on.
struct TargetChoice {
  std::string kind = "simulated";
  std::uint32_t shards = 3;
  bool stores = false;

  static TargetChoice from_environment();
};

// Runs the daemon on a TOML file whose listener has port 0. It must stop cleanly when the target is destroyed.
std::unique_ptr<Target> start_daemon(const std::string& toml, const TargetChoice& choice);

}  // namespace ternmq::test
