// Keeps the wall clock in step with the time servers, if any, and with the host's clock, which runs on while the
// machine is paused.
#pragma once
#include <openssl/rand.h>

#include "net/time/time_client.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

class WallClock {
 public:
  // Only the first shard's does anything.
  WallClock(const config::Timekeeping& settings, bool is_first, net::Stack& stack, LogSink& log)
      : host_due_(is_first ? RunTime{} : never) {
    if (is_first && !(settings.sntp.empty() && settings.nts.empty())) {
      client_ = std::make_unique<net::TimeClient>(settings, stack, log);
    }
  }

  void begin_turn(RunTime now, WallTime floor) {
    if (now >= host_due_) {
      follow_host(now);
    }
    if (client_ != nullptr) {
      client_->begin_turn({now, kernel::since_epoch({}), floor});
    }
  }

  // Returns when the next turn is due.
  RunTime end_turn(bool has_address) {
    if (client_ == nullptr || !has_address) {
      return host_due_;
    }
    if (const Duration step = client_->advance(); step != Duration{}) {
      kernel::wall_correction = kernel::wall_correction.load() + step;
    }
    return std::min(host_due_, client_->next_deadline());
  }

  // Null unless the tag is a time server's.
  template <typename Tag>
  [[nodiscard]] net::TimeServer* server_of(Tag tag) const {
    return client_ != nullptr ? client_->server_of(tag) : nullptr;
  }
  [[nodiscard]] bool on_datagram(const net::Flow& flow, Bytes packet) const {
    return client_ != nullptr && client_->on_datagram(flow, packet);
  }

 private:
  void follow_host(RunTime now) {
    using namespace std::chrono_literals;
    host_due_ = now + 10s;
    const Duration before = kernel::since_epoch(now);
    kernel::call(abi::Call::refresh_wall_clock);
    if (std::chrono::abs(kernel::since_epoch(now) - before) > 1s) {
      RAND_poll();  // Reseed: a jump can mean a restored snapshot, which would repeat its random numbers.
      if (client_ != nullptr) {
        client_->start_over();
      }
    }
  }

  RunTime host_due_;
  std::unique_ptr<net::TimeClient> client_;
};

}  // namespace ternmq::unikernel
