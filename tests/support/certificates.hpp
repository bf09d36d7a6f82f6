// A CA and its certificates, made once for the test run.
#pragma once
#include "ctl/support/authority.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {

const ctl::Credential& test_authority();
ctl::Credential client_certificate(const std::string& name, config::Role role = config::Role::device);

// "ca.crt", "server.crt" and "server.key", beside the given files.
Files with_server_files(Files files);

// A mutual TLS listener on those files. `more` continues its table.
inline std::string tls_listener(const std::string& more = "") {
  return "[[listener]]\nport = 0\ncertificate = \"server.crt\"\nkey = \"server.key\"\nclient_ca = \"ca.crt\"\n" + more;
}

}  // namespace ternmq::test
