#include "daemon/new_security_file.hpp"

#include <openssl/rand.h>

#include "base/assert.hpp"
#include "base/text.hpp"
#include "config/dynsec/security_file.hpp"
#include "daemon/os/host_files.hpp"
#include "daemon/os/replace_file.hpp"
#include "tls/crypto/password.hpp"

namespace ternmq::host {
namespace {

void save_new(const std::string& path, std::string_view content, config::Report& report) {
  if (const auto saved = replace_file(path, content, 0600, Inherits::nothing); !saved) {
    report.error({path}, saved.error(), "check the path, and let the broker's user write its directory");
  }
}

std::string choose_admin_password(const config::Access& access, LogSink& log, config::Report& report) {
  constexpr std::size_t from_environment_bytes_min = 12;
  HostFiles files;
  if (const std::string& path = access.dynamic_security_password_file; !path.empty()) {
    const config::File file = config::load_file(files, path, {path}, report);
    const std::vector<config::Line> lines = config::lines_of(file);
    if (report.errors.empty() && (lines.empty() || lines.front().text.empty())) {
      report.error({path}, "the first line is empty", "write the password of admin there");
    }
    return std::string(lines.empty() ? "" : lines.front().text);
  }
  if (const auto password = files.environment("MOSQUITTO_DYNSEC_PASSWORD")) {
    if (password->size() < from_environment_bytes_min) {
      report.error({"MOSQUITTO_DYNSEC_PASSWORD"}, "the password has fewer than 12 characters", "choose a longer one");
    }
    return *password;
  }
  std::array<std::uint8_t, 16> random{};
  TERNMQ_ASSERT(RAND_bytes(random.data(), static_cast<int>(random.size())) == 1);
  const std::string path = access.dynamic_security_file + ".pw";
  save_new(path, fmt::format("admin {}\n", to_hex(random)), report);
  if (report.errors.empty()) {
    log.print(LogLevel::notice, "the password of dynamic security's admin is in {}", quote(path));
  }
  return to_hex(random);
}

}  // namespace

void create_security_file(config::Access& access, LogSink& log, config::Report& report) {
  const std::string& path = access.dynamic_security_file;
  if (path.empty() || HostFiles().exists(path)) {
    return;
  }
  const auto hash = tls::hash_new_password(to_bytes(choose_admin_password(access, log, report)));
  if (!hash) {
    report.error({path}, "the password of admin cannot be hashed", "check OpenSSL's configuration");
  } else if (report.errors.empty()) {
    access.dynamic_security = std::make_shared<const config::dynsec::Snapshot>(config::dynsec::initial_data(*hash));
    save_new(path, config::dynsec::write_file(access.dynamic_security->data()), report);
  }
}

}  // namespace ternmq::host
