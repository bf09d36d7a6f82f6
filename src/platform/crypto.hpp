// The cryptography that the broker uses, without the library behind it.
#pragma once
#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "base/buffer.hpp"
#include "base/time.hpp"
#include "config/policy.hpp"
#include "platform/machine.hpp"

namespace ternmq {

// One connection's TLS state. It may move to another shard's Crypto, after `release`.
class TlsChannel : Pinned {
 public:
  virtual ~TlsChannel() = default;
};

// What a finished handshake says of the client.
struct TlsPeer {
  std::string identity;            // Empty without a certificate, or if it names no single identity.
  std::vector<std::string> units;  // The subject's organisational units.
  std::string suite;               // Version and cipher, for the log.
  bool resumed = false;
};

struct TlsProgress {
  enum class Status : std::uint8_t { open, established, closed, failed };

  Status status = Status::open;  // `established` is reported once, by the handshake's last step.
  std::size_t consumed = 0;      // The caller keeps the rest, and offers it again.
  std::string failure;           // In plain words.
};

// One per shard, called on that shard's thread.
class Crypto : Pinned {
 public:
  virtual ~Crypto() = default;

  virtual void fill_random(MutableBytes out) = 0;
  // Takes the same time wherever the digests differ.
  [[nodiscard]] virtual bool password_matches(const config::PasswordHash& hash, Bytes password) = 0;

  // Null if the library is out of memory.
  virtual std::unique_ptr<TlsChannel> accept(ListenerIndex listener, WallTime now) = 0;
  // Advances the handshake. When it is established, `channel` may be replaced and `peer` is filled.
  virtual TlsProgress shake_hands(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply, TlsPeer& peer) = 0;

  // Appends the plaintext of whole records. An alert may be appended to `reply`.
  virtual TlsProgress open(TlsChannel& channel, Bytes wire, Buffer& plaintext, Buffer& reply) = 0;
  [[nodiscard]] virtual bool seal(TlsChannel& channel, Bytes plaintext, Buffer& wire) = 0;
  virtual void seal_close_notify(TlsChannel& channel, Buffer& wire) = 0;

  // Wipes what this shard has cached of the channel. Call it before the channel moves or is destroyed.
  virtual void release(TlsChannel& channel) = 0;
};

}  // namespace ternmq
