// libssl as a client on top of another wire. It is the reference that our record layer must agree with.
#pragma once
#include <functional>

#include "ctl/support/authority.hpp"
#include "support/target.hpp"

namespace ternmq::test {

class TlsWire final : public Wire {
 public:
  // `prepare` may adjust the SSL before its handshake. What is written goes out together with Finished.
  TlsWire(std::unique_ptr<Wire> inner, const ctl::Credential* credential,
          const std::function<void(SSL*)>& prepare = {});

  void write(const std::string& bytes) override;
  void finish_writing() override;
  std::optional<std::string> read() override;

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }
  // Sends what libssl has written.
  void flush();

  // May alter records on their way out.
  std::function<void(std::string&)> tamper;
  std::size_t key_updates_received = 0;
  std::size_t longest_record_received = 0;

 private:
  // False at the end of the stream, or if nothing came.
  bool fetch();

  std::unique_ptr<Wire> inner_;
  tls::Owned<SSL> ssl_;
  bool has_ended_ = false;
};

}  // namespace ternmq::test
