// ternmq-ctl release verify: checks SHA256SUMS against its signature, and the files against SHA256SUMS.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "base/text.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/save_file.hpp"
#include "ctl/support/signing_key.hpp"
#include "tls/crypto/blob_crypto.hpp"

namespace ternmq::ctl {
namespace {

using Sums = std::map<std::string, config::Fingerprint>;

// Parses sha256sum's format. Names with a slash are refused, so that none can escape the directory.
Sums parse_sums(std::string_view text) {
  Sums sums;
  for (const std::string_view line : split(text, '\n')) {
    config::Fingerprint digest{};
    const std::string_view name = line.substr(std::min<std::size_t>(66, line.size()));
    if (!line.empty() && (name.empty() || name.contains('/') || !parse_hex(line.substr(0, 64), digest) ||
                          !sums.emplace(name, digest).second)) {
      throw std::runtime_error("SHA256SUMS has a line that is not a digest and a unique file name: " + quote(line));
    }
  }
  if (sums.empty()) {
    throw std::runtime_error("SHA256SUMS lists no file");
  }
  return sums;
}

Sums read_signed_sums(const ReleaseCommand& command) {
  config::Signature signature;
  const std::string signer = read_signer(command.signer);
  const std::string sums = read_file(command.directory + "/SHA256SUMS");
  const std::string value = read_file(command.directory + "/SHA256SUMS.sig");
  if (value.size() != signature.value.size()) {
    throw std::runtime_error("SHA256SUMS.sig is not an Ed25519 signature, which has 64 bytes; download it again");
  }
  std::ranges::copy(to_bytes(value), signature.value.begin());
  if (!parse_hex(signer, signature.signer) || !tls::OpensslBlobCrypto().is_valid(signature, to_bytes(sums))) {
    throw std::runtime_error(
        fmt::format("SHA256SUMS was altered, or not signed by {}; trust none of the files", signer));
  }
  return parse_sums(sums);
}

// Returns what is wrong with the file, or an empty string.
std::string_view fault_of(const std::filesystem::path& directory, const std::string& name, const Sums& sums) {
  const auto listed = sums.find(name);
  if (listed == sums.end()) {
    return "is not part of this release";
  }
  if (!std::filesystem::exists(directory / name)) {
    return "is missing; to check only some files, name them";
  }
  const bool is_same = tls::OpensslBlobCrypto().sha256(to_bytes(read_file(directory / name))) == listed->second;
  return is_same ? "" : "was altered or truncated";
}

}  // namespace

void run(const ReleaseCommand& command) {
  const Sums sums = read_signed_sums(command);
  std::vector<std::string> names;
  for (const std::filesystem::path file : command.files) {
    names.push_back(file.filename());
    if (std::error_code missing;
        file.has_parent_path() && !equivalent(file.parent_path(), command.directory, missing)) {
      throw std::runtime_error(fmt::format("{} is not in {}", quote(file.string()), quote(command.directory)));
    }
  }
  if (names.empty()) {
    std::ranges::transform(sums, std::back_inserter(names), &Sums::value_type::first);
  }
  std::size_t faults = 0;
  for (const std::string& name : names) {
    const std::string_view fault = fault_of(command.directory, name, sums);
    fmt::print("{} {}\n", quote(name), fault.empty() ? "is sound" : fault);
    faults += fault.empty() ? 0U : 1U;
  }
  if (faults != 0) {
    throw std::runtime_error(fmt::format("the check failed for {} of {} files", faults, names.size()));
  }
  fmt::print("the signature and all that was checked are sound\n");
}

}  // namespace ternmq::ctl
