// ternmq-ctl cert: a CA in a directory, and the certificates that it issues.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "base/address.hpp"
#include "base/text.hpp"
#include "config/model/rights.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/save_file.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/auth/own_authority.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t common_name_bytes_max = 64;  // RFC 5280.

template <typename Parse>
auto read_authority_file(const fs::path& path, Parse parse) {
  const auto text = host::HostFiles().read(path);
  if (!text) {
    throw std::runtime_error(fmt::format("cannot read {}: {}; make a CA first, with ternmq-ctl cert ca",
                                         quote(path.string()), text.error()));
  }
  auto parsed = parse(*text);
  if (!parsed) {
    throw std::runtime_error(fmt::format("{} {}", quote(path.string()), parsed.error()));
  }
  return std::move(*parsed);
}

Credential read_authority(const fs::path& directory) {
  Credential authority{std::move(read_authority_file(directory / "ca.crt", tls::read_certificates).front()),
                       read_authority_file(directory / "ca.key", tls::read_private_key)};
  if (X509_check_private_key(authority.certificate.get(), authority.key.get()) != 1) {
    throw std::runtime_error("ca.key is not the key of ca.crt");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(authority.certificate.get())) < 0) {
    throw std::runtime_error("ca.crt has expired; make a new CA in another directory");
  }
  return authority;
}

void check_names(const Request& request) {
  for (const std::string& host : request.hosts) {
    const auto fits_host_name = [](unsigned char c) {
      return std::isalnum(c) != 0 || std::string_view("-._*").contains(c);
    };
    const bool is_numeric = host.find_first_not_of("0123456789.") == std::string::npos;
    if (!parse_address(host) && (is_numeric || !std::ranges::all_of(host, fits_host_name))) {
      throw std::runtime_error(quote(host) + " is neither a host name nor an IP address");
    }
  }
  const std::string& name = request.name;
  if (name.empty() || name.size() > common_name_bytes_max || !is_clean_utf8(name) || name != trim(name)) {
    throw std::runtime_error(
        fmt::format("the name {} must be 1 to 64 bytes of UTF-8, without leading or trailing spaces", quote(name)));
  }
  if (request.purpose == Purpose::client && name.find_first_of("/+#") != std::string::npos) {
    throw std::runtime_error(fmt::format("the name {} has /, + or #, so it could not be a topic level", quote(name)));
  }
  if (request.purpose == Purpose::client && (name == "ca" || name == "server")) {
    throw std::runtime_error(fmt::format("the name {} is reserved; choose another", quote(name)));
  }
}

std::string file_stem(const Request& request) {
  if (request.purpose == Purpose::client) {
    return request.name;
  }
  return request.purpose == Purpose::authority ? "ca" : "server";
}

}  // namespace

void run(const CertCommand& command) {
  Request request = command.request;
  if (request.purpose == Purpose::server) {
    request.name = request.hosts.front().substr(0, common_name_bytes_max);
  }
  check_names(request);
  const bool is_authority = request.purpose == Purpose::authority;
  const fs::path certificate_file = command.directory / (file_stem(request) + ".crt");
  const fs::path key_file = command.directory / (file_stem(request) + ".key");
  for (const fs::path& file : {certificate_file, key_file}) {
    if (fs::exists(file) && !command.replaces) {
      throw std::runtime_error(fmt::format("{} exists; {}", quote(file.string()),
                                           is_authority ? "make a new CA in another --dir" : "--force replaces it"));
    }
  }
  const Credential authority = is_authority ? Credential{} : read_authority(command.directory);
  const Credential made = issue(request, is_authority ? nullptr : &authority);
  if (!is_authority && ASN1_TIME_compare(X509_get0_notAfter(made.certificate.get()),
                                         X509_get0_notAfter(authority.certificate.get())) > 0) {
    fmt::print(stderr, "warning: the CA expires before this certificate, which stops working then\n");
  }
  if (request.role != config::Role::device && !tls::is_own_authority(*authority.certificate)) {
    fmt::print(stderr,
               "warning: ca.crt is not a CA of ternmq-ctl or the builder, so by default this gives no role; {}\n",
               config::advice_on_unit(request.role, request.name));
  }
  fs::create_directories(command.directory);
  save_file(key_file, made.key_pem(), 0600);
  save_file(certificate_file, made.certificate_pem(), 0644);
  fmt::print("wrote {} and {}\n", certificate_file.string(), key_file.string());
}

}  // namespace ternmq::ctl
