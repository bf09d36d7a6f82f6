// What our record layer and libssl's have in common.
#pragma once
#include "platform/crypto.hpp"
#include "tls/crypto/aead.hpp"

namespace ternmq::tls {

// `Crypto` documents these calls. `aead` belongs to the shard that currently has the channel.
class Channel : public TlsChannel {
 public:
  virtual TlsProgress open(Aead& aead, Bytes wire, Buffer& plaintext, Buffer& reply) = 0;
  [[nodiscard]] virtual bool seal(Aead& aead, Bytes plaintext, Buffer& wire) = 0;
  virtual void seal_close_notify(Aead& aead, Buffer& wire) = 0;
  virtual void release(Aead& aead) = 0;
};

}  // namespace ternmq::tls
