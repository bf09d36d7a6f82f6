// The module's entry points. The page adds string arguments with `add_word`, calls `run`, and reads the answers. The
// first argument names the call. Each call's comment lists its arguments in parentheses.
#include <nlohmann/json.hpp>
#include "config/blob/blob_body.hpp"
#include "config/blob/iso_image.hpp"
#include "config/load.hpp"
#include "config/validate/password_file.hpp"
#include "dropped_files.hpp"
#include "playground.hpp"
#include "schema_json.hpp"

namespace ternmq::web {
namespace {

using Words = std::span<const std::string>;
using Answers = std::vector<std::string>;

std::vector<std::string> added;
Answers answers;
std::unique_ptr<Playground> playground;

std::string to_json(const config::Report& report) {
  const auto list = [](const std::vector<config::Diagnostic>& diagnostics) {
    Json items = Json::array();
    for (const config::Diagnostic& it : diagnostics) {
      items.push_back(Json{{"file", it.where.file}, {"line", it.where.line}, {"what", it.what}, {"fix", it.fix}});
    }
    return items;
  };
  return to_json_text(Json{{"errors", list(report.errors)}, {"warnings", list(report.warnings)}});
}

// WebCrypto is asynchronous. So the first pass learns what to hash, and the second is given the digest.
class DeferredHash final : public config::BlobCrypto {
 public:
  explicit DeferredHash(std::string_view digest) {
    copy_bytes(digest_.data(), to_bytes(digest.substr(0, digest_.size())));
  }

  std::optional<config::Fingerprint> sha256(Bytes bytes) override {
    asked = to_text(bytes);
    return digest_;
  }
  bool is_valid(const config::Signature& /*signature*/, Bytes /*message*/) override { return false; }

  std::string asked;

 private:
  config::Fingerprint digest_{};
};

// The first of the files is the configuration.
config::Config load_for_image(Words words, config::Report& report) {
  DroppedFiles files(words);
  config::Config config = config::load(files, words[0], {}, report);
  drop_unix_sockets(config, report);
  if (report.errors.empty()) {
    check_listeners_without_host(config, {words[0]}, report);
    rewrite_pem(config, files);
  }
  return config;
}

// (files) gives the report, and the bytes to hash for the fingerprint.
Answers check(Words files) {
  config::Report report;
  const config::Config config = load_for_image(files, report);
  DeferredHash hash("");
  if (report.errors.empty()) {
    std::ignore = seal(write_body(config), false, hash);
  }
  return {to_json(report), std::move(hash.asked)};
}

// (fingerprint, template, files) gives an error or nothing, and the ISO.
Answers pack(Words given) {
  config::Report report;
  const config::Config config = load_for_image(given.subspan(2), report);
  const auto image = config::read_iso(to_bytes(given[1]));
  if (!report.errors.empty() || !image) {
    return {image ? to_string(report) : "the template " + image.error()};
  }
  DeferredHash hash(given[0]);
  auto filled = fill_iso(*image, seal(write_body(config), false, hash).value());
  Answers result{filled ? "" : filled.error()};
  result.push_back(filled ? std::move(*filled) : "");
  return result;
}

// (files) gives the report, the TOML, and the name and content of each further file.
Answers import(Words words) {
  DroppedFiles files(words);
  config::Report report;
  config::Config config = config::load(files, words[0], {}, report);
  if (!report.errors.empty()) {
    return {to_json(report)};
  }
  ctl::ImportedConfig imported = ctl::import_config(files, std::move(config), {words[0]});
  std::ranges::move(imported.warnings, std::back_inserter(report.warnings));
  if (imported.toml.empty()) {
    report.error({words[0]}, "TOML can express none of the listeners", "pack this file with ternmq-ctl config pack");
  }
  Answers result{to_json(report), imported.toml};
  for (const auto& [name, content] : imported.side_files) {
    result.insert(result.end(), {name, content});
  }
  return result;
}

template <typename Number>
Number number_in(std::string_view word) {
  return parse_number<Number>(word).value_or(0);
}

// (rounds, salt, digest) gives the hash as a password file holds it.
Answers write_hash(Words given) {
  config::PasswordHash hash{.rounds = number_in<std::uint32_t>(given[0]), .salt = {given[1].begin(), given[1].end()}};
  copy_bytes(hash.digest.data(), to_bytes(given[2]).first(hash.digest.size()));
  return {to_string(hash)};
}

// (run time and wall time in milliseconds, verb, operands) gives the events.
Answers play(Words given) {
  using namespace std::chrono;
  const Now now{RunTime{milliseconds{number_in<std::int64_t>(given[0])}},
                WallTime{seconds{number_in<std::int64_t>(given[1]) / 1000}}};
  const std::string& verb = given[2];
  const Words operands = given.subspan(3);
  if (verb == "start") {
    config::Report report;
    config::Config config = load_for_image(operands, report);
    playground = report.errors.empty() ? std::make_unique<Playground>(std::move(config), now) : nullptr;
  }
  if (playground == nullptr) {
    return {};
  }
  if (verb == "connect") {
    playground->connect(
        number_in<std::uint32_t>(operands[0]), operands[1],
        static_cast<config::Role>(std::ranges::find(config::role_names, operands[2]) - config::role_names.begin()));
  } else if (verb == "subscribe") {
    playground->subscribe(number_in<std::size_t>(operands[0]), operands[1]);
  } else if (verb == "publish") {
    playground->publish(number_in<std::size_t>(operands[0]), operands[1], operands[2], !operands[3].empty());
  } else if (verb == "disconnect") {
    playground->disconnect(number_in<std::size_t>(operands[0]));
  }
  return playground->run(now);
}

Answers answer(std::string_view verb, Words given) {
  for (const auto& [name, call] :
       {std::pair{"check", &check}, {"pack", &pack}, {"import", &import}, {"hash", &write_hash}, {"play", &play}}) {
    if (verb == name) {
      return call(given);
    }
  }
  return {schema_json()};
}

}  // namespace

// Returns the buffer into which the page writes the argument.
[[clang::export_name("add_word")]] char* add_word(std::size_t bytes) { return added.emplace_back(bytes, '\0').data(); }

// Returns the number of answers.
[[clang::export_name("run")]] std::size_t run() {
  answers.clear();
  answers = answer(added.front(), Words(added).subspan(1));
  added.clear();
  return answers.size();
}

[[clang::export_name("answer_address")]] const char* answer_address(std::size_t index) { return answers[index].data(); }
[[clang::export_name("answer_bytes")]] std::size_t answer_bytes(std::size_t index) { return answers[index].size(); }

}  // namespace ternmq::web
