// ternmq-ctl manage: signs a command that is valid for one broker and a short time, and sends it.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <stdexcept>
#include <thread>
#include <utility>

#include "broker/admin/signed_command.hpp"
#include "broker/admin/tokenizer.hpp"
#include "ctl/client/console.hpp"
#include "ctl/commands/disk_backup.hpp"
#include "ctl/commands/live_commands.hpp"
#include "ctl/support/packing.hpp"
#include "ctl/support/signing_key.hpp"
#include "ctl/support/terminal.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/auth/trust.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t attachment_bytes_max = 7 * mib;  // The broker takes 8 MiB in all.
// A trial that needs a restart begins only after it.
constexpr auto restart_time_max = 120s;
constexpr std::uint32_t attempt_s_max = 5;

struct ManagementRequest {
  broker::Tokens words;
  std::string attachment;
  std::optional<std::uint64_t> sequence;
};

std::string word_for_certificate(const std::string& path) {
  const auto text = host::HostFiles().read(path);
  if (!text) {
    throw std::runtime_error(fmt::format("cannot read {}: {}; for a client of that name, write identity={}",
                                         quote(path), text.error(), printable(path)));
  }
  const auto chain = tls::read_certificates(*text);
  if (!chain) {
    throw std::runtime_error(fmt::format("{} {}", quote(path), chain.error()));
  }
  X509& certificate = *chain->front();
  if (X509_check_ca(&certificate) == 1 && X509_self_signed(&certificate, 0) == 1) {
    throw std::runtime_error(quote(path) +
                             " is a root CA's certificate; to stop trusting it, take it out of client_ca");
  }
  return fmt::format("certificate={}:{}", tls::issuer_hash_of(certificate), tls::serial_of(certificate));
}

// Replaces a certificate file by its issuer and serial number. The broker validates the other forms.
std::string word_to_revoke(const std::string& operand) {
  if (constexpr std::string_view prefix = "file="; operand.starts_with(prefix)) {
    return word_for_certificate(operand.substr(prefix.size()));
  }
  if (operand.find('=') < operand.find('/')) {
    return operand;
  }
  const std::string extension = to_lower(std::filesystem::path(operand).extension().string());
  if (operand.contains('/') || extension == ".crt" || extension == ".pem" || extension == ".cer") {
    return word_for_certificate(operand);
  }
  if (std::error_code ignored; std::filesystem::is_regular_file(operand, ignored)) {
    throw std::runtime_error(fmt::format("{0} could be a file or an identity; write file={1} or identity={1}",
                                         quote(operand), printable(operand)));
  }
  return operand;
}

ManagementRequest compose(const ManageCommand& command) {
  ManagementRequest request{.words = {command.verb}, .sequence = command.sequence};
  const bool names_revocations = command.verb == "revoke" || command.verb == "unrevoke";
  for (const std::string& operand : command.operands) {
    if (request.words.emplace_back(names_revocations ? word_to_revoke(operand) : operand).contains('\n')) {
      throw std::runtime_error(quote(operand) + " has a line feed; give each name as an argument of its own");
    }
  }
  if (command.verb == "set-account") {
    request.words.push_back(ask_for_password_hash(command.operands.front(), command.rounds));
  } else if (command.verb == "configure") {
    request.words.push_back(std::to_string(command.trial_s));
    request.attachment = blob_to_send(command.pack);
  }
  if (request.attachment.size() > attachment_bytes_max) {
    throw std::runtime_error(fmt::format("the packed configuration is {}, and a command carries at most {}",
                                         to_size_text(request.attachment.size()), to_size_text(attachment_bytes_max)));
  }
  return request;
}

// The broker checks validity against its own clock, so use that and not this machine's.
std::int64_t broker_time(const Reply& status) {
  std::tm date{};
  if (strptime(status["time"].text.c_str(), "%Y-%m-%dT%H:%M:%S", &date) == nullptr) {
    throw std::runtime_error("the broker's status has an invalid time: " + quote(status["time"].text));
  }
  return timegm(&date);
}

std::string signed_payload(const ManagementRequest& request, const Reply& status, std::int64_t valid_for_s,
                           EVP_PKEY& key) {
  const std::string& broker_id = status["broker_id"].text;
  // Accept only hex: otherwise a hostile broker could inject fields, and get a command of its choice signed.
  if (broker_id.empty() || broker_id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw std::runtime_error(
        broker_id.empty() ? "the broker takes no signed commands; give it management and management_keys under [access]"
                          : "the broker's id is not in hex: " + quote(broker_id));
  }
  const std::int64_t now = broker_time(status);
  const std::string line = broker::join_tokens(request.words);
  const std::string text = broker::SignedCommand{.broker = broker_id,
                                                 .sequence = request.sequence.value_or(status["sequence"].number() + 1),
                                                 .valid_from = now,
                                                 .valid_until = now + valid_for_s,
                                                 .line = line,
                                                 .attachment = request.attachment}
                               .to_text();
  return to_hex(sign(key, to_bytes(text)).value) + "\n" + text;
}

Reply send_request(Console& console, const ManageCommand& command, std::string_view payload) try {
  return console.request(payload);
} catch (const Refusal&) {
  throw;
} catch (const std::runtime_error& error) {
  const std::string advice =
      command.verb == "configure"
          ? fmt::format("if the new configuration locks this login out, it rolls back within {} s", command.trial_s)
          : "ternmq-ctl audit shows whether it was carried out";
  throw std::runtime_error(fmt::format("{}; the command was sent, and {}", error.what(), advice));
}

void print(const ManageCommand& command, std::string_view outcome, const Reply& reply) {
  std::string text = fmt::format("{}: command {}", outcome, reply["sequence"].number());
  for (const Reply& member : reply.items) {
    if (member.name != "sequence" && parse_number<std::uint64_t>(member.text)) {
      std::string name = printable(member.name);
      std::ranges::replace(name, '_', ' ');
      text += fmt::format("; {}: {}", name, member.text);
    }
  }
  text += reply["stored"].is_true() ? "" : "; not stored, so it lasts only until a restart";
  fmt::print("{}\n", command.is_json ? reply.json : text);
  flush_output();
}

// Only a new connection proves that the new configuration lets management in.
Reply confirm(const ManageCommand& command, bool restarts, EVP_PKEY& key) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds{command.trial_s} + (restarts ? restart_time_max : 0s);
  LiveBroker quick_attempt = command.broker;
  quick_attempt.timeout_s = std::min(quick_attempt.timeout_s, attempt_s_max);
  std::string last_error;
  for (auto pause = 100ms; std::chrono::steady_clock::now() < deadline; pause = std::min(2 * pause, 1000ms)) {
    Reply status;
    try {
      status = Console(quick_attempt).ask("status");
      last_error = "no configuration is on trial; the broker's log says why";
    } catch (const std::runtime_error& error) {
      last_error = error.what();
    }
    if (status["configuration"].text == "on trial") {
      return Console(command.broker).request(signed_payload({.words = {"confirm"}}, status, command.valid_for_s, key));
    }
    if (status["ok"].is_true() && !restarts) {
      break;
    }
    std::this_thread::sleep_for(pause);
  }
  throw std::runtime_error("the configuration was not confirmed, so it rolls back: " + last_error);
}

}  // namespace

void run(const ManageCommand& command) {
  const auto key = read_signing_key(command.signing_key_file);
  const ManagementRequest request = compose(command);
  auto console = std::make_unique<Console>(command.broker);
  const std::string payload = signed_payload(request, console->ask("status"), command.valid_for_s, *key);
  if (command.only_prints) {
    fmt::print("{}", payload);
    flush_output();
    return;
  }
  if (command.verb == "backup") {
    write_backup(command.copy, command.disk_key_file,
                 [&](const TakeChunk& take) { fetch_from_console(*console, console->request(payload), take); });
    return;
  }
  const Reply reply = send_request(*console, command, payload);
  console.reset();
  if (command.verb != "configure") {
    print(command, "done", reply);
    if (command.verb == "revoke" && reply["closed_clients"].number() == 0) {
      fmt::print(stderr, "no connected client matched; logins that match are refused from now on\n");
    }
    return;
  }
  const bool restarts = reply["restarts"].is_true();
  const std::string trial = fmt::format("on trial for {} s{}", command.trial_s, restarts ? ", after a restart" : "");
  if (command.skips_confirming) {
    print(command, trial, reply);
    return;
  }
  fmt::print(stderr, "{}; reconnecting to confirm it\n", trial);
  print(command, "confirmed", confirm(command, restarts, *key));
}

}  // namespace ternmq::ctl
