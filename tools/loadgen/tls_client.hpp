// The clients' side of TLS 1.3, in libssl, between buffers. Failures are exceptions.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.hpp"
#include "loadgen/issuer.hpp"
#include "loadgen/target.hpp"

namespace ternmq::load {

// One for each thread.
class TlsContext : Pinned {
 public:
  explicit TlsContext(const Target& target);

 private:
  friend class TlsClient;

  // Valid until the next call.
  const ctl::Credential& credential_for(const std::string& name);

  const Target& target_;
  tls::Owned<SSL_CTX> context_;
  tls::Owned<BIO_METHOD> method_;
  std::optional<Issuer> issuer_;
  std::vector<ctl::Credential> issued_;
  std::size_t connections_ = 0;
};

class TlsClient : Pinned {
 public:
  // Records are appended to `wire`, the first of them at once. `ticket` may be null.
  TlsClient(TlsContext& context, const std::string& name, SSL_SESSION* ticket, Buffer& wire);
  ~TlsClient();

  // Consumes all of `records`, even a partial record. Returns false once the broker has closed the session.
  bool open(Bytes records, Buffer& plaintext);
  void seal(Bytes plaintext);

  [[nodiscard]] bool is_established() const { return SSL_is_init_finished(ssl_.get()) == 1; }
  [[nodiscard]] bool was_resumed() const { return SSL_session_reused(ssl_.get()) == 1; }
  [[nodiscard]] std::shared_ptr<SSL_SESSION> ticket() const { return {SSL_get1_session(ssl_.get()), tls::Free{}}; }
  // The version, cipher suite and group.
  [[nodiscard]] std::string negotiated() const;

 private:
  friend class TlsContext;

  static int read_records(BIO* bio, char* out, int size);
  static int write_records(BIO* bio, const char* records, int size);
  [[noreturn]] void fail() const;

  Buffer& wire_;
  Bytes unread_;
  tls::Owned<SSL> ssl_;
};

}  // namespace ternmq::load
