// ternmq-ctl config: packs a configuration.
#include <fmt/core.h>

#include <stdexcept>

#include "base/text.hpp"
#include "config/load.hpp"
#include "ctl/commands.hpp"
#include "ctl/packing.hpp"
#include "ctl/save_file.hpp"
#include "ctl/signing_key.hpp"
#include "platform/linux/host_files.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::ctl {

void run(const PackCommand& command) {
  host::HostFiles files;
  config::Report report;
  const config::Config config = config::load(files, command.file, {}, report, command.network);
  if (report.errors.empty()) {
    check_for_boot(config, {command.file}, report);
  }
  fmt::print(stderr, "{}", to_string(report));
  if (!report.errors.empty()) {
    throw std::runtime_error("nothing was written");
  }
  const auto key = command.signing_key_file.empty() ? nullptr : read_signing_key(command.signing_key_file);
  const std::string blob = pack(config, {.is_development = command.is_development, .signing_key = key.get()});
  const auto packed = tls::open_packed_config(to_bytes(blob));
  if (!packed) {
    throw std::runtime_error(packed.error());
  }
  save_secret(command.output, blob);
  fmt::print("wrote {}\nfingerprint: {}\n", command.output, packed->fingerprint);
}

}  // namespace ternmq::ctl
