#include <fmt/core.h>

#include <stdexcept>

#include "base/text.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/packing.hpp"
#include "ctl/support/save_file.hpp"
#include "ctl/support/signing_key.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {

void run(const KeygenCommand& command) {
  if (std::filesystem::exists(command.file)) {  // Overwriting a key would lock out the images that trust it.
    throw std::runtime_error(quote(command.file) + " exists; choose another name");
  }
  const tls::Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
  require(key != nullptr);
  save_secret(command.file, private_key_pem(*key));
  fmt::print("wrote {}\nsigner: {}\n", command.file, to_hex(public_key_of(*key)));
}

}  // namespace ternmq::ctl
