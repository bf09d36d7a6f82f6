// A simulated broker with clients that speak TLS.
#pragma once
#include "support/certificates.hpp"
#include "support/fixtures.hpp"
#include "support/tls_wire.hpp"

namespace ternmq::test {

class SimulatedTls : public Simulated {
 protected:
  void serve(const std::string& toml, Files files = {}) {
    files["ternmq.toml"] = toml;
    start(with_server_files(std::move(files)));
  }

  // Sends CONNECT together with the end of the handshake. `wire` is then this client's.
  Client& hello(const ctl::Credential* credential, const Connect& request,
                const std::function<void(SSL*)>& prepare = {}) {
    auto made = std::make_unique<TlsWire>(simulator->open(), credential, prepare);
    wire = made.get();
    Client& client = clients.emplace_back(std::move(made), version);
    client.send(request);
    return client;
  }

  Client& log_in(const std::string& name, config::Role role = config::Role::device,
                 const std::function<void(SSL*)>& prepare = {}, Where where = Where::current()) {
    const ctl::Credential credential = client_certificate(name, role);
    Client& client = hello(&credential, {.id = name}, prepare);
    client.expect("CONNACK 0x00", where);
    return client;
  }

  TlsWire* wire = nullptr;
};

}  // namespace ternmq::test
