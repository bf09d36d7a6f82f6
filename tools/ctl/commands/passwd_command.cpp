// ternmq-ctl passwd: sets or deletes one account, and leaves the file's other lines as they are.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "base/text.hpp"
#include "config/validate/password_file.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/save_file.hpp"
#include "daemon/os/descriptor.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/crypto/password.hpp"

namespace ternmq::ctl {
namespace {

// Never from the command line, which other users can see.
std::string read_password() {
  std::string password;
  if (isatty(STDIN_FILENO) == 0) {
    std::getline(std::cin, password);
    if (password.ends_with('\r')) {
      password.pop_back();
    }
  } else {
    std::array<char, 1024> typed{};
    if (EVP_read_pw_string(typed.data(), typed.size() - 1, "Password: ", 1) != 0) {
      throw std::runtime_error("the two passwords differ");
    }
    password = typed.data();
  }
  if (password.empty() || password.size() > UINT16_MAX || password.contains('\0')) {
    throw std::runtime_error(
        "the password must be 1 to 65535 bytes without a NUL; type it, or give it on standard input");
  }
  return password;
}

config::File read_if_there(const std::filesystem::path& path) {
  host::HostFiles files;
  config::Report report;
  config::File file = std::filesystem::exists(path) ? config::load_file(files, path, {path}, report) : config::File{};
  if (!report.errors.empty()) {
    throw std::runtime_error(to_string(report.errors.front()));
  }
  return file;
}

}  // namespace

std::string ask_for_password_hash(const std::string& name, std::uint32_t rounds) {
  if (name.empty() || name != trim(name) || name.contains(':') || name.starts_with('#') || !is_clean_utf8(name)) {
    throw std::runtime_error(fmt::format(
        "{} cannot be a name: it must be UTF-8 without a colon, a leading # or surrounding spaces", quote(name)));
  }
  const auto hash = tls::hash_new_password(to_bytes(read_password()), rounds);
  if (!hash) {
    throw std::runtime_error("OpenSSL failed: " + tls::take_error());
  }
  return to_string(*hash);
}

void run(const PasswdCommand& command) {
  std::string new_line =
      command.deletes ? "" : fmt::format("{}:{}\n", command.name, ask_for_password_hash(command.name, command.rounds));
  // Lock the directory against a concurrent ternmq-ctl: a lock on the file would be lost when it is replaced.
  const auto parent = std::filesystem::weakly_canonical(std::filesystem::absolute(command.file)).parent_path();
  const host::Descriptor directory(::open(parent.c_str(), O_RDONLY | O_CLOEXEC));
  if (!directory || flock(directory.get(), LOCK_EX) != 0) {
    throw std::runtime_error(fmt::format("cannot open {}: {}", quote(parent.string()), host::error_text()));
  }
  const config::File file = read_if_there(command.file);
  const std::vector<config::Line> lines = config::lines_of(file);
  const auto first = std::ranges::find_if_not(lines, &config::Line::is_blank_or_comment);
  if (first != lines.end() && !first->text.contains(':')) {
    throw std::runtime_error(to_string(first->source) + ": this is not NAME:HASH, so the file is not a password file");
  }
  std::string content;
  bool was_there = false;
  for (const config::Line& line : lines) {
    if (!line.is_blank_or_comment() && trim(line.text.substr(0, line.text.find(':'))) == command.name) {
      content += std::exchange(new_line, "");
      was_there = true;
    } else {
      content.append(line.raw).push_back('\n');
    }
  }
  if (command.deletes && !was_there) {
    throw std::runtime_error(fmt::format("{} has no account {}", quote(command.file.string()), quote(command.name)));
  }
  save_file(command.file, content + new_line, 0600);
  fmt::print("{} {} in {}\n", command.deletes ? "deleted" : "set the password of", quote(command.name),
             command.file.string());
}

}  // namespace ternmq::ctl
