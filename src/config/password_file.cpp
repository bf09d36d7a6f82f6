#include "config/password_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/text.hpp"

namespace ternmq::config {

std::optional<PasswordHash> parse_hash(std::string_view text) {
  const auto parts = split(text, '$');
  PasswordHash hash;
  if (text.starts_with("$6$") && parts.size() == 4) {
    hash.scheme = PasswordHash::Scheme::sha512;
  } else if (text.starts_with("$7$") && parts.size() == 5) {
    hash.rounds = parse_number<std::uint32_t>(parts[2]).value_or(0);
  } else {
    return std::nullopt;
  }
  auto salt = decode_base64(parts[parts.size() - 2]);
  const auto digest = decode_base64(parts.back());
  if (hash.rounds == 0 || !salt || (salt->size() != 12 && salt->size() != 64) || !digest ||
      digest->size() != hash.digest.size()) {
    return std::nullopt;
  }
  hash.salt = std::move(*salt);
  std::ranges::copy(*digest, hash.digest.begin());
  return hash;
}

Accounts read_password_file(const File& file, Dialect dialect, Report& report) {
  Accounts accounts;
  const auto bad_line = dialect == Dialect::ternmq ? &Report::error : &Report::warn;
  const std::string fix = fmt::format("set the password again with: ternmq-ctl passwd {} NAME", file.path);
  for (const Line& line : lines_of(file)) {
    if (line.is_blank_or_comment()) {
      continue;
    }
    // The line is never shown: it may be a password.
    const std::size_t colon = line.text.find(':');
    const std::string_view name = trim(line.text.substr(0, colon));
    if (colon == std::string_view::npos || name.empty() || !is_clean_utf8(name)) {
      (report.*bad_line)(line.source, "the line is not NAME:HASH with a name in UTF-8, so it gives no account", fix);
      continue;
    }
    const std::string_view written = trim(line.text.substr(colon + 1));
    const auto hash = parse_hash(written);
    if (written.starts_with("$argon2")) {
      report.error(line.source, fmt::format("{} has an Argon2 hash, which is not supported", quote(name)), fix);
    } else if (!hash) {
      (report.*bad_line)(line.source, fmt::format("{} has no valid password hash and cannot log in", quote(name)), fix);
    } else if (hash->rounds > password_rounds_max) {
      report.error(line.source, fmt::format("the hash of {} has over {} rounds", quote(name), password_rounds_max),
                   fix);
    } else {
      accounts.insert_or_assign(std::string(name), *hash);
    }
  }
  return accounts;
}

std::string to_string(const PasswordHash& hash) {
  const std::string scheme = hash.scheme == PasswordHash::Scheme::sha512 ? "6" : fmt::format("7${}", hash.rounds);
  return fmt::format("${}${}${}", scheme, encode_base64(hash.salt), encode_base64(hash.digest));
}

}  // namespace ternmq::config
