// Keeps the wall clock with the host's, which is disciplined and runs on while the machine is paused.
#pragma once
#include <openssl/rand.h>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {

class WallClockKeeper {
 public:
  // Returns when to call it again.
  RunTime follow_host(RunTime now) {
    using namespace std::chrono_literals;
    if (now >= due_) {
      due_ = now + 10s;
      const Duration before = nucleus::since_epoch(now);
      nucleus::call(abi::Call::refresh_wall_clock);
      // A leap can mean a restored snapshot, whose generators would repeat themselves.
      if (std::chrono::abs(nucleus::since_epoch(now) - before) > 1s) {
        RAND_poll();
      }
    }
    return due_;
  }

 private:
  RunTime due_;
};

}  // namespace ternmq::metal
