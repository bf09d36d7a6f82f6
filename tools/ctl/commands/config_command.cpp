// ternmq-ctl config pack, show and verify: blobs and ISOs as files.
#include <fmt/core.h>

#include <stdexcept>

#include "base/text.hpp"
#include "config/blob/iso_image.hpp"
#include "config/blob/packing.hpp"
#include "config/load.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/describe.hpp"
#include "ctl/support/packing.hpp"
#include "ctl/support/print_report.hpp"
#include "ctl/support/save_file.hpp"
#include "ctl/support/signing_key.hpp"
#include "ctl/support/store_location.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::ctl {
namespace {

// The real file system. Records the path of each file that is read.
class RecordingFileSystem final : public config::FileSystem {
 public:
  std::vector<std::string> paths;

  std::expected<std::string, std::string> read(const std::string& path) override {
    paths.push_back(path);
    return files_.read(path);
  }
  std::expected<std::vector<std::string>, std::string> list(const std::string& path) override {
    return files_.list(path);
  }
  std::optional<std::string> environment(const std::string& name) override { return files_.environment(name); }
  bool exists(const std::string& path) override { return files_.exists(path); }
  std::string host_name() override { return files_.host_name(); }

 private:
  host::HostFiles files_;
};

// Returns the value, or throws the error prefixed with `lead`.
template <typename Value>
Value value_of(std::expected<Value, std::string> result, const std::string& lead = "") {
  if (!result) {
    throw std::runtime_error(lead + result.error());
  }
  return std::move(*result);
}

void check_is_no_input(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code missing; std::filesystem::equivalent(input, output, missing)) {
      throw std::runtime_error(fmt::format("{} is an input; choose another name for the output", quote(input)));
    }
  }
}

std::string fill_template(const std::string& path, const config::Blob& blob, const std::string& key_file) {
  const auto key = must(host::read_key_file(key_file), "");
  const std::string bytes = read_file(path);
  const auto image = config::read_iso(to_bytes(bytes));
  if (!image) {
    throw std::runtime_error(fmt::format("{} {}; --iso takes ternmq-template.iso", quote(path), image.error()));
  }
  return value_of(config::fill_iso(*image, blob, key ? std::string(storage::disk_key_prefix) + to_hex(*key) : ""));
}

struct Opened {
  tls::PackedConfig packed;
  std::optional<std::string> command_line;  // Only an ISO has one.
};

Opened open_blob_or_iso(const std::string& path) {
  const std::string content = read_file(path);
  const Bytes bytes = to_bytes(content);
  if (content.starts_with(config::blob_magic)) {
    return {value_of(tls::open_packed_config(bytes), path + ": ")};
  }
  if (!config::is_iso(bytes)) {
    throw std::runtime_error(quote(path) + " is neither a blob nor an ISO image; ternmq-ctl config pack makes them");
  }
  const config::IsoImage image = value_of(config::read_iso(bytes), quote(path) + " ");
  return {value_of(tls::open_packed_config(image.slot), path + ": "), std::string(image.command_line)};
}

void print_facts(const Opened& opened, std::string_view lead) {
  const auto& [packed, command_line] = opened;
  fmt::print("{}fingerprint: {}\n", lead, packed.fingerprint);
  fmt::print("{}signer: {}\n", lead, packed.signer.empty() ? "none" : packed.signer);
  fmt::print("{}development: {}\n", lead, packed.is_development ? "yes, so a release image refuses it" : "no");
  if (command_line) {
    fmt::print("{}command line: {}\n", lead, quote(*command_line));
  }
}

config::Blob load_and_pack(const PackCommand& command, config::FileSystem& files) {
  config::Report report;
  config::Config config = config::load(files, command.file, {}, report, command.network);
  drop_unix_sockets(config, report);
  if (!config.storage.key_file.empty() && command.disk_key_file.empty() && !command.output.empty()) {
    report.warn({command.file}, "key_file is not packed, so it does not encrypt the unikernel's disk",
                "name the key with --disk-key, or attach it as a second disk");
  }
  if (report.errors.empty()) {
    check_for_boot(config, {command.file}, report);
  }
  print_and_stop_at_errors(report, command.output.empty() ? "nothing was sent" : "nothing was written");
  const auto key = command.signing_key_file.empty() ? nullptr : read_signing_key(command.signing_key_file);
  return pack(config, {.is_development = command.is_development, .signing_key = key.get()});
}

}  // namespace

std::string blob_to_send(const PackCommand& command) {
  std::string content = read_file(command.file);
  if (!content.starts_with(config::blob_magic)) {
    host::HostFiles files;
    return serialise(load_and_pack(command, files));
  }
  const auto& [mode, address, gateway, mtu] = command.network;
  if (command.is_development || !command.signing_key_file.empty() || mode || address || gateway || mtu) {
    throw std::runtime_error(quote(command.file) + " is packed already, so the options for packing cannot apply");
  }
  value_of(tls::open_packed_config(to_bytes(content)), command.file + ": ");
  return content;
}

void run(const PackCommand& command) {
  if (command.iso_template.empty() && command.output.ends_with(".iso")) {
    throw std::runtime_error("an ISO is made from a template; add --iso ternmq-template.iso");
  }
  RecordingFileSystem files;
  files.paths = {command.iso_template, command.signing_key_file, command.disk_key_file};
  const config::Blob blob = load_and_pack(command, files);
  check_is_no_input(command.output, files.paths);
  const std::string bytes = serialise(blob);
  const Opened opened{value_of(tls::open_packed_config(to_bytes(bytes)))};
  save_secret(command.output,
              command.iso_template.empty() ? bytes : fill_template(command.iso_template, blob, command.disk_key_file));
  fmt::print("wrote {}\n", command.output);
  print_facts(opened, "");
}

void run(const ShowCommand& command) {
  const Opened opened = open_blob_or_iso(command.file);
  print_facts(opened, "# ");
  fmt::print("# Settings at their default are left out.\n{}", describe(opened.packed.config));
}

void run(const VerifyCommand& command) {
  const std::string wanted = command.signer.empty() ? "" : read_signer(command.signer);
  const Opened opened = open_blob_or_iso(command.file);
  const auto& [packed, command_line] = opened;
  if (!wanted.empty() && packed.signer != wanted) {
    throw std::runtime_error(
        fmt::format("{}: the configuration is {}", command.file,
                    packed.signer.empty() ? "not signed" : "signed by another key, " + packed.signer));
  }
  if (const auto refusal =
          command_line ? config::refusal_by(*command_line, packed.is_development, packed.signer) : std::nullopt) {
    throw std::runtime_error(fmt::format("{}: {}", command.file, *refusal));
  }
  config::Report report;
  check_for_boot(packed.config, {command.file}, report);
  print_and_stop_at_errors(report, "the unikernel would refuse to serve");
  fmt::print("{} is valid\n", command.file);
  print_facts(opened, "");
}

}  // namespace ternmq::ctl
