// The clients' side of a WebSocket (RFC 6455), between buffers. Failures are exceptions.
#pragma once
#include <random>

#include "base/buffer.hpp"
#include "loadgen/target.hpp"

namespace ternmq::load {

class WebSocketClient {
 public:
  WebSocketClient(const Target& target, BlockPool* pool) : received(pool), target_(target) {}

  // Appends what is to be sent: first the request, and after its answer all of `packets` as one frame.
  void wrap(Buffer& packets, Buffer& out);
  // Moves the payloads of whole frames from `received` to `packets`. Returns false once the broker has closed.
  bool unwrap(Buffer& packets);

  Buffer received;

 private:
  void read_response();

  const Target& target_;
  std::minstd_rand masks_{std::random_device{}()};
  bool has_asked_ = false;
  bool is_open_ = false;
};

}  // namespace ternmq::load
