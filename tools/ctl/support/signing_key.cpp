#include "ctl/support/signing_key.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"
#include "ctl/support/packing.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

tls::Owned<EVP_PKEY> read_ed25519(const std::string& path, decltype(tls::read_private_key) parse,
                                  std::string_view fix) {
  host::HostFiles files;
  config::Report report;
  const config::File file = config::load_file(files, path, {path}, report);
  if (!report.errors.empty()) {
    throw std::runtime_error(fmt::format("{}: {}; {}", path, report.errors.front().what, fix));
  }
  auto key = parse(file.content);
  if (!key || EVP_PKEY_is_a(key->get(), "ED25519") != 1) {
    throw std::runtime_error(fmt::format("{} {}; {}", quote(path), key ? "is not an Ed25519 key" : key.error(), fix));
  }
  return std::move(*key);
}

}  // namespace

tls::Owned<EVP_PKEY> read_signing_key(const std::string& path) {
  return read_ed25519(path, tls::read_private_key, "name a key as ternmq-ctl config keygen writes it");
}

std::string read_signer(const std::string& digits_or_path) {
  std::string digits = digits_or_path;
  if (digits.size() == 64 && std::ranges::all_of(digits, [](unsigned char c) { return std::isxdigit(c) != 0; })) {
    std::ranges::transform(digits, digits.begin(), [](unsigned char c) { return std::tolower(c); });
    return digits;
  }
  const auto key = read_ed25519(digits_or_path, tls::read_public_key, "give 64 hex digits, or a key in PEM");
  return to_hex(public_key_of(*key));
}

}  // namespace ternmq::ctl
