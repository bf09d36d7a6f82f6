#include "broker/admin/command_verifier.hpp"

#include "base/text.hpp"
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/commands.hpp"
#include "broker/admin/tokenizer.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

// So that one command cannot use up all sequence numbers.
constexpr std::uint64_t sequence_step_max = 1'000'000;

// The stored entry "command" has the highest sequence number used. While a command is unfinished, four more lines
// follow: its identity, address, command line and sequence number.
std::array<std::string_view, 5> parts_of_command(const MetadataStore& metadata) {
  std::string_view rest = metadata.find(MetadataStore::Section::state, "command");
  std::array<std::string_view, 5> parts;
  std::ranges::generate(parts, [&] { return SignedCommand::take_line(rest); });
  return parts;
}

// An entry of four lines is from a release in which only serial numbers could be revoked.
std::string with_serials_named(std::string_view line) {
  Tokens words = split_tokens(line).value_or(Tokens{});
  if (words.empty() || (words.front() != "revoke" && words.front() != "unrevoke")) {
    return std::string(line);
  }
  for (std::string& word : std::span(words).subspan(1)) {
    word.insert(0, word.contains('=') ? "" : "serial=");
  }
  return join_tokens(words);
}

}  // namespace

std::string_view CommandVerifier::unfinished_command(const MetadataStore& metadata) {
  return parts_of_command(metadata)[3];
}

std::uint64_t CommandVerifier::last_sequence() const {
  return parse_number<std::uint64_t>(parts_of_command(context_.shared.metadata)[0]).value_or(0);
}

// Without storage the sequence number is lost at a restart. The broker id is new then too, so old commands cannot be
// replayed.
void CommandVerifier::start() {
  broker_id_ = context_.shared.metadata.find(MetadataStore::Section::state, "broker");
  if (broker_id_.empty()) {
    std::array<std::uint8_t, 16> random{};
    context_.crypto.fill_random(random);
    broker_id_ = to_hex(random);
  }
  const auto [last, identity, address, line, sequence] = parts_of_command(context_.shared.metadata);
  if (line.empty()) {
    return;
  }
  const Entry entry{parse_number<std::uint64_t>(sequence.empty() ? last : sequence).value_or(0), std::string(identity),
                    std::string(address), sequence.empty() ? with_serials_named(line) : std::string(line)};
  admin_executor_.add_job(
      [this, entry](OnAnswer done) {
        execute(entry, {.line = entry.line, .sender = entry.identity, .is_repeated = true}, std::move(done));
      },
      [this](const Answer& /*answer*/) {
        context_.everyone.for_each([&](ShardIndex it) { channel_.send(it, msg::ShardReady{}); });
      });
}

RunTime CommandVerifier::advance() {
  if (restart_at_ <= context_.now.run) {
    restart_at_ = never;
    context_.shared.supervisor.restart();
  }
  return std::min(restart_at_, audit_.advance());
}

void CommandVerifier::restart_soon() {
  context_.log.print(LogLevel::warning, "restarting");
  restart_at_ = std::min(restart_at_, context_.now.run + std::chrono::seconds{1});
}

// The broker id is stored only once management keys are configured.
void CommandVerifier::describe(Json& status) {
  if (context_.config.access.management_keys.empty()) {
    return;
  }
  if (context_.shared.metadata.find(MetadataStore::Section::state, "broker").empty()) {
    context_.shared.metadata.put(journal_, MetadataStore::Section::state, "broker", broker_id_);
  }
  status["broker_id"] = broker_id_;
  status["sequence"] = last_sequence();
}

std::expected<SignedCommand, std::string> CommandVerifier::authenticate(const Request& request) const {
  const auto& keys = context_.config.access.management_keys;
  const auto key = keys.find(request.identity);
  config::Signature signature;
  if (key == keys.end() || !parse_hex(key->second, signature.signer)) {
    return std::unexpected("management_keys has no key for this identity");
  }
  std::string_view text = request.text;
  const bool has_signature = parse_hex(SignedCommand::take_line(text), signature.value);
  const auto command = SignedCommand::parse(text);
  if (!has_signature || !command) {
    return std::unexpected("this is not a signed command; ternmq-ctl manage makes one");
  }
  if (!context_.crypto.is_valid(signature, to_bytes(text))) {
    return std::unexpected("the signature does not match: the command was altered, or signed with another key");
  }
  return *command;
}

std::optional<std::string> CommandVerifier::refusal_reason(const SignedCommand& command) const {
  const std::int64_t now = context_.now.wall.time_since_epoch().count();
  const std::uint64_t last = last_sequence();
  if (command.broker != broker_id_) {
    return "it was signed for another broker; this one is " + broker_id_;
  }
  if (command.valid_until - command.valid_from > SignedCommand::validity_s_max) {
    return fmt::format("it is valid for more than {} seconds", SignedCommand::validity_s_max);
  }
  if (now < command.valid_from || now > command.valid_until) {
    return fmt::format("it {}; the broker's time is {}", now < command.valid_from ? "is not valid yet" : "has expired",
                       to_iso_second(now));
  }
  if (command.sequence <= last) {
    return fmt::format("it is a replay, or a later command arrived first: its sequence number is not above {}", last);
  }
  if (command.sequence - last > sequence_step_max) {
    return fmt::format("its sequence number is more than {} above the last, {}", sequence_step_max, last);
  }
  return std::nullopt;
}

void CommandVerifier::on_command(const Request& request, OnAnswer done) {
  const auto command = authenticate(request);
  const SignedCommand content = command.value_or(SignedCommand{});
  const Entry entry{content.sequence, request.identity, to_string(request.remote), std::string(content.line)};
  commit(entry, content.attachment, command ? refusal_reason(*command) : command.error(), std::move(done));
}

void CommandVerifier::on_unsigned_command(const Request& request, std::string line, OnAnswer done) {
  std::optional<std::string> refusal;
  if (!request.is_local) {
    refusal = "only the control socket or a signed command may do that";
  } else if (line.contains('\n')) {
    refusal = "a name cannot contain a line feed";
  }
  commit({0, request.identity, to_string(request.remote), std::move(line)}, {}, std::move(refusal), std::move(done));
}

void CommandVerifier::commit(const Entry& entry, std::string_view attachment, std::optional<std::string> refusal,
                             OnAnswer done) {
  if (!refusal && restart_at_ != never) {
    refusal = "the broker is about to restart";
  } else if (!refusal && journal_.health() == StoreHealth::failing && entry.line != "reboot") {
    refusal = "storage is failing, so only reboot is accepted";
  }
  if (refusal) {
    audit_.note_refusal(entry, *refusal);
    done(std::unexpected(*refusal));
    return;
  }
  const std::string unfinished =
      fmt::format("\n{}\n{}\n{}\n{}", entry.identity, entry.address, entry.line, entry.sequence);
  context_.shared.metadata.put(journal_, MetadataStore::Section::state, "command",
                               fmt::format("{}{}", std::max(entry.sequence, last_sequence()),
                                           resumes_after_restart(entry.line) ? unfinished : ""));
  admin_executor_.once_durable(
      [this, entry, attachment = std::string(attachment), done = std::move(done)](bool /*is_stored*/) {
        execute(entry, {.line = entry.line, .attachment = attachment, .sender = entry.identity}, done);
      });
}

void CommandVerifier::execute(const Entry& entry, const Command& command, OnAnswer done) {
  run_command(command_deps_, command, [this, entry, done = std::move(done)](Answer answer) {
    audit_.note(entry, answer ? "done" : "failed: " + answer.error());
    context_.shared.metadata.put(journal_, MetadataStore::Section::state, "command",
                                 fmt::format("{}", last_sequence()));
    admin_executor_.once_durable([this, entry, done, answer](bool is_stored) mutable {
      if (answer && entry.sequence != 0) {
        (*answer)["sequence"] = entry.sequence;
      }
      if (answer) {
        (*answer)["stored"] = is_stored && journal_.is_on();
      }
      done(std::move(answer));
    });
  });
}

}  // namespace ternmq::broker
