// The callbacks from the network stack to the program that uses it.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

// The stack's name for a connection, until it is closed or detached.
enum class Handle : std::uint32_t {};
// The handler's name for it.
enum class Tag : std::uint64_t {};

// The handler's name for one `Stack::dial`.
enum class DialTag : std::uint64_t {};

// A connection's whole state, while it moves between two stacks.
class MovingConnection : Pinned {
 public:
  virtual ~MovingConnection() = default;
  [[nodiscard]] virtual Flow flow() const = 0;
};

enum class Admission : std::uint8_t {
  accept,
  ignore,  // No answer and no state.
  reset,   // Nothing listens on the port.
};

// Called only from `Stack::receive` and `Stack::advance`. It may call the stack's connection methods meanwhile.
class StackHandler : Pinned {
 public:
  virtual ~StackHandler() = default;

  // Asked for each SYN, and for any other segment that belongs to no connection.
  virtual Admission admit(const Flow& flow) = 0;
  // Rate-limits new attempts, after `admit`. One that is refused gets no answer, so its peer backs off.
  virtual bool has_time_for(const Flow& /*flow*/) { return true; }
  // Nothing if the connection is refused after all.
  virtual std::optional<Tag> on_accepted(const Flow& flow, Handle handle) = 0;
  // Nothing if the connection is no longer wanted.
  virtual std::optional<Tag> on_dialed(DialTag dial, const Flow& flow, Handle handle) = 0;
  virtual void on_dial_failed(DialTag dial, std::string_view why) = 0;
  // `Stack::resolve` has succeeded.
  virtual void on_resolved(DialTag /*dial*/, const Flow& /*flow*/) {}
  // False if the datagram was not expected.
  virtual bool on_datagram(const Flow& /*flow*/, Bytes /*payload*/) { return false; }
  // Whether this stack may begin the flow: its frames would come here, and no other stack has it.
  virtual bool may_begin(const Flow& flow) = 0;
  // The bytes are borrowed for the call.
  virtual void on_received(Tag tag, Bytes bytes) = 0;
  // Once: after the peer's FIN, a reset or a timeout, and after all bytes that came in order before it.
  virtual void on_receiving_ended(Tag tag) = 0;
  virtual void on_sent(Tag tag, bool succeeded) = 0;
  virtual void on_detached(Tag tag, std::unique_ptr<MovingConnection> connection) = 0;
  // The stack has no state left for a connection that it adopted. Not called for one that was detached again.
  virtual void on_adopted_flow_gone(const Flow& flow) = 0;

  // A cryptographic function of the bytes under a secret key: for cookies, initial sequence numbers, ports and ids.
  virtual std::uint64_t keyed_digest(Bytes bytes) = 0;
};

}  // namespace ternmq::net
