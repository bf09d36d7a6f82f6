#include "config/validate/password_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/text.hpp"

namespace ternmq::config {
namespace {

constexpr std::string_view argon2id_start = "$argon2id$v=19$";

// Argon2's strings leave the padding out.
std::optional<std::vector<std::uint8_t>> decode_unpadded(std::string_view text) {
  return decode_base64(std::string(text).append((4 - text.size() % 4) % 4, '='));
}

std::string encode_unpadded(Bytes bytes) {
  const std::string text = encode_base64(bytes);
  return text.substr(0, text.find('='));
}

// "m=KIB,t=PASSES,p=LANES$salt$digest"
std::optional<PasswordHash> parse_argon2id(std::string_view text) {
  constexpr std::size_t salt_bytes_min = 8;
  constexpr std::size_t digest_bytes_min = 16;
  constexpr std::uint32_t lane_kib_min = 8;
  const auto parts = split(text, '$');
  const auto costs = split(parts.front(), ',');
  if (parts.size() != 3 || costs.size() != 3) {
    return std::nullopt;
  }
  const auto number = [&](std::size_t index, std::string_view name) {
    return costs[index].starts_with(name) ? parse_number<std::uint32_t>(costs[index].substr(2)).value_or(0) : 0;
  };
  PasswordHash hash{.scheme = PasswordHash::Scheme::argon2id, .rounds = number(1, "t="), .memory_kib = number(0, "m=")};
  const std::uint32_t lanes = number(2, "p=");
  auto salt = decode_unpadded(parts[1]);
  const auto digest = decode_unpadded(parts[2]);
  if (hash.rounds == 0 || lanes == 0 || lanes > UINT8_MAX || hash.memory_kib < lanes * lane_kib_min || !salt ||
      salt->size() < salt_bytes_min || salt->size() > 64 || !digest || digest->size() < digest_bytes_min ||
      digest->size() > hash.digest.size()) {
    return std::nullopt;
  }
  hash.lanes = static_cast<std::uint8_t>(lanes);
  hash.salt = std::move(*salt);
  hash.digest_bytes = static_cast<std::uint8_t>(digest->size());
  std::ranges::copy(*digest, hash.digest.begin());
  return hash;
}

std::string excess_of(const PasswordHash& hash) {
  if (hash.scheme != PasswordHash::Scheme::argon2id) {
    return fmt::format("has over {} rounds", password_rounds_max);
  }
  return fmt::format("costs too much: m may be at most {}, and m * (t + 1) at most {}", password_memory_kib_max,
                     password_rounds_max);
}

}  // namespace

std::optional<PasswordHash> parse_hash(std::string_view text) {
  if (text.starts_with(argon2id_start)) {
    return parse_argon2id(text.substr(argon2id_start.size()));
  }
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
      (report.*bad_line)(line.source, "the line is not NAME:HASH with a name in UTF-8, so it defines no account", fix);
      continue;
    }
    const std::string_view written = trim(line.text.substr(colon + 1));
    const auto hash = parse_hash(written);
    if (written.starts_with("$argon2") && !written.starts_with(argon2id_start)) {
      report.error(line.source, fmt::format("{} has an Argon2 hash, but not Argon2id with v=19", quote(name)), fix);
    } else if (!hash) {
      (report.*bad_line)(line.source, fmt::format("{} has no valid password hash and cannot log in", quote(name)), fix);
    } else if (!is_affordable(*hash)) {
      report.error(line.source, fmt::format("the hash of {} {}", quote(name), excess_of(*hash)), fix);
    } else {
      accounts.insert_or_assign(std::string(name), *hash);
    }
  }
  return accounts;
}

std::string to_string(const PasswordHash& hash) {
  if (hash.scheme == PasswordHash::Scheme::argon2id) {
    return fmt::format("{}m={},t={},p={}${}${}", argon2id_start, hash.memory_kib, hash.rounds, hash.lanes,
                       encode_unpadded(hash.salt), encode_unpadded(Bytes(hash.digest).first(hash.digest_bytes)));
  }
  const std::string scheme = hash.scheme == PasswordHash::Scheme::sha512 ? "6" : fmt::format("7${}", hash.rounds);
  return fmt::format("${}${}${}", scheme, encode_base64(hash.salt), encode_base64(hash.digest));
}

}  // namespace ternmq::config
