// Makes a configuration ready for a blob, so that the same meaning gives the same bytes.
#pragma once
#include "config/model/files.hpp"

namespace ternmq::config {

// Re-encodes a PEM file, without comments and with uniform line endings.
class PemWriter : Pinned {
 public:
  virtual ~PemWriter() = default;
  [[nodiscard]] virtual std::vector<std::string> certificates_in(const File& file) = 0;
  // As PKCS #8.
  [[nodiscard]] virtual std::string key_in(const File& file) = 0;
};

void drop_unix_sockets(Config& config, Report& report);
// Also drops any private key from a certificate file.
void rewrite_pem(Config& config, PemWriter& writer);

}  // namespace ternmq::config
