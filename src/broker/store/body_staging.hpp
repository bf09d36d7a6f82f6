// Writes a very large message's body to the journal before the message's record, a slice at a time, so that other
// clients' records need not wait behind all of it.
#pragma once
#include <vector>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"
#include "platform/records.hpp"

namespace ternmq::broker {

class FlowControl;
class JournalWriter;
struct ShardContext;

// Meanwhile the connection is held, and the PUBLISH stays first in its input.
class BodyStaging : Pinned {
 public:
  BodyStaging(ShardContext& context, FlowControl& flow_control, JournalWriter& journal)
      : context_(context), flow_control_(flow_control), journal_(journal) {}

  static constexpr std::size_t payload_bytes_min = mib;

  // False if too many bodies are being staged. Each record that will refer to the body needs its own copy.
  [[nodiscard]] bool begin(Connection& connection, const mqtt::Frame& frame, const mqtt::Publish& publish,
                           unsigned copies);
  [[nodiscard]] bool has(ConnectionId connection) { return find(connection) != jobs_.end(); }
  [[nodiscard]] bool has_whole_copy(ConnectionId connection);
  // 0 if there is none. The caller uses it or drops it.
  [[nodiscard]] record::BodyId take_copy(ConnectionId connection);
  // The PUBLISH has been handled. Drops the copies that it did not take.
  void finish(ConnectionId connection);

  [[nodiscard]] bool has_work() const;
  void advance();

 private:
  struct Job {
    ConnectionId connection;
    Buffer properties;
    std::size_t payload_at = 0;  // In the packet.
    std::size_t payload_size = 0;
    unsigned copies_left = 0;  // While there are any, the job holds its connection.
    std::vector<record::BodyId> whole;
    record::BodyId partial = 0;
    std::uint32_t written = 0;  // Bytes of `partial` written so far.
  };
  using Jobs = std::vector<Job>;

  [[nodiscard]] Jobs::iterator find(ConnectionId connection);
  void write_slice(Job& job, const IoBuffers& io_buffers);
  void stop(Job& job);

  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  Jobs jobs_;             // The next to be written comes first.
  BatchSeq awaited_ = 0;  // The batch with the last slice.
};

}  // namespace ternmq::broker
