#include "support/certificates.hpp"

namespace ternmq::test {

const ctl::Credential& test_authority() {
  static const ctl::Credential authority = ctl::issue({.purpose = ctl::Purpose::authority, .name = "test CA"}, nullptr);
  return authority;
}

ctl::Credential client_certificate(const std::string& name, config::Role role) {
  return ctl::issue({.name = name, .role = role, .validity = std::chrono::days{1}}, &test_authority());
}

Files with_server_files(Files files) {
  static const ctl::Credential server =
      ctl::issue({.purpose = ctl::Purpose::server, .name = "localhost", .hosts = {"localhost"}}, &test_authority());
  files.insert({{"ca.crt", test_authority().certificate_pem()},
                {"server.crt", server.certificate_pem()},
                {"server.key", server.key_pem()}});
  return files;
}

}  // namespace ternmq::test
