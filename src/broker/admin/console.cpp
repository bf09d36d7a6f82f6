#include "broker/admin/console.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/command_table.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/commands.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/delivery/queue_warnings.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/monitor/device_registry.hpp"
#include "broker/monitor/metrics.hpp"
#include "broker/state/revocation.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

using Section = MetadataStore::Section;

constexpr std::size_t page_rows_max = 500;

// One console request, with a method for each command.
struct ConsoleQuery {
  const ConsoleDeps& deps;
  const Request& request;
  const Tokens& operands;
  const OnAnswer& reply;

  [[nodiscard]] std::string operand(std::size_t index) const { return index < operands.size() ? operands[index] : ""; }
  void refuse(std::string why) const { reply(std::unexpected(std::move(why))); }

  // Nothing if it has answered with an error.
  [[nodiscard]] std::optional<std::size_t> line_count() const {
    const auto count = operands.empty() ? 50 : parse_number<std::size_t>(operands.front());
    if (!count) {
      refuse(quote(operands.front()) + " is not a number of lines");
    }
    return count;
  }

  // Replies with one page of a stored section, starting at the name in the first operand.
  template <typename Describe>
  void list(Section section, std::string_view title, Describe describe) const {
    const MetadataStore::Entries& entries = deps.context.shared.metadata.all(section);
    Json rows = Json::array();
    auto at = entries.lower_bound(operand(0));
    for (; at != entries.end() && rows.size() < page_rows_max; ++at) {
      rows.push_back(describe(at->first, at->second));
    }
    Json page{{title, std::move(rows)}};
    if (at != entries.end()) {
      page["next"] = at->first;
    }
    reply(std::move(page));
  }

  void help() const;

  void status() const {
    const std::string_view problem = deps.metrics.health_problem();
    Json json{{"version", TERNMQ_VERSION},
              {"time", to_iso_time(deps.context.now.stored())},
              {"health", problem.empty() ? "ok" : problem},
              {"shards", deps.context.shared.shard_count},
              {"log_level", log_level_names[std::to_underlying(deps.config_manager.log_level())]}};
    deps.config_manager.describe(json);
    deps.command_verifier.describe(json);
    json["warnings"] = Json::array();
    for (const auto& [number, warning] : deps.queue_warnings.all()) {
      json["warnings"].push_back(warning->text);
    }
    json["figures"] = to_json(deps.metrics.gather());
    reply(std::move(json));
  }

  // A cursor is the shard and the slot.
  void clients() const {
    const auto cursor = operands.size() < 2 ? 0 : parse_number<std::uint64_t>(operands[1]);
    if (!cursor || *cursor >> 32 >= deps.context.shared.shard_count) {
      refuse("invalid cursor; use the \"next\" value of an earlier reply");
      return;
    }
    const auto shard = static_cast<ShardIndex>(*cursor >> 32);
    const AdminTask task{.kind = AdminTask::Kind::list_clients,
                         .subject = operand(0),
                         .first_slot = static_cast<std::uint32_t>(*cursor)};
    ask_shards(task, ShardSet::only(shard),
               [shard, count = deps.context.shared.shard_count](const AdminTaskResult& found) {
                 Json page{{"clients", found.rows}};
                 const std::uint64_t next_shard = found.next_slot != 0 ? shard : shard + 1;
                 if (next_shard != count) {
                   page["next"] = fmt::format("{}", next_shard << 32 | found.next_slot);
                 }
                 return page;
               });
  }

  void client() const {
    const AdminTask task{.kind = AdminTask::Kind::describe_client,
                         .subject = operands[0],
                         .identity = operands.size() == 2 ? std::optional(operands[1]) : std::nullopt};
    ask_shards(task, deps.context.everyone, [id = operands[0]](const AdminTaskResult& found) -> Answer {
      if (found.count == 0) {
        return std::unexpected("there is no client " + quote(id));
      }
      return Json{{"clients", found.rows}, {"matches", found.count}};
    });
  }

  void ask_shards(const AdminTask& task, ShardSet shards,
                  const std::function<Answer(const AdminTaskResult&)>& conclude) const {
    AdminExecutor& executor = deps.admin_executor;
    executor.add_job(
        [&executor, task, shards, conclude](const OnAnswer& done) {
          executor.run_task(task, shards, [conclude, done](const AdminTaskResult& found) { done(conclude(found)); });
        },
        reply);
  }

  void log() const {
    if (const auto count = line_count()) {
      Json rows = Json::array();
      for (const LogLine& line : deps.context.shared.supervisor.recent_log(0, *count)) {
        rows.push_back(line.to_json());
      }
      reply(Json{{"lines", std::move(rows)}});
    }
  }

  void log_level() const {
    if (!operands.empty()) {
      const auto name = std::ranges::find(log_level_names, operands.front());
      if (name == log_level_names.end()) {
        refuse("the levels are debug, info, notice, warning and error");
        return;
      }
      deps.command_verifier.audit().note_log_level(request.identity, to_string(request.remote), *name);
      deps.config_manager.set_log_level(static_cast<LogLevel>(name - log_level_names.begin()));
    }
    reply(Json{{"log_level", log_level_names[std::to_underlying(deps.config_manager.log_level())]}});
  }

  void devices() const {
    if (deps.context.config.access.registry == config::RegistryMode::off &&
        deps.context.shared.metadata.all(Section::device).empty()) {
      refuse(R"(the registry is off; set registry = "open" or "allowlist" under [access])");
      return;
    }
    list(Section::device, "devices", [&](std::string_view identity, std::string_view entry) {
      return deps.device_registry.describe(identity, entry);
    });
  }

  // The cursor is the next entry, written as an operand of revoke.
  void revoked() const {
    const auto first =
        operand(0).empty() ? Revocation{Revocation::sections.front(), ""} : Revocation::parse(operand(0));
    if (!first) {
      refuse("invalid cursor; use the \"next\" value of an earlier reply");
      return;
    }
    Json rows = Json::array();
    for (const Section section :
         std::span(std::ranges::find(Revocation::sections, first->section), Revocation::sections.end())) {
      const MetadataStore::Entries& entries = deps.context.shared.metadata.all(section);
      for (auto at = entries.lower_bound(section == first->section ? first->name : ""); at != entries.end(); ++at) {
        const Revocation revocation{section, at->first};
        if (rows.size() == page_rows_max) {
          reply(Json{{"revoked", std::move(rows)}, {"next", revocation.to_word()}});
          return;
        }
        rows.push_back(revocation.to_json());
        rows.back()["since"] = at->second;
      }
    }
    reply(Json{{"revoked", std::move(rows)}});
  }

  void accounts() const {
    list(Section::account, "accounts", [](std::string_view name, std::string_view hash) {
      return Json{{"name", name}, {"removed", hash == no_account}};
    });
  }

  void audit() const {
    if (const auto count = line_count()) {
      reply(Json{{"audit", deps.command_verifier.audit().latest(*count)}});
    }
  }

  // A management command, which the control socket may send without a signature.
  void command() const {
    deps.admin_executor.add_job(
        [&verifier = deps.command_verifier, asked = request](OnAnswer done) {
          verifier.on_unsigned_command(asked, join_tokens(split_tokens(asked.text).value_or(Tokens{})),
                                       std::move(done));
        },
        reply);
  }

  void backup() const {
    if (operands.empty()) {
      command();
    } else {
      deps.admin_executor.backup().fetch(request.identity, operands[0], reply);
    }
  }

  void reload() const {
    if (!request.is_local) {
      refuse("only the control socket or a signed command may ask for a reload");
      return;
    }
    deps.admin_executor.add_job([&it = deps.config_manager](OnAnswer done) { it.reload(std::move(done)); }, reply);
  }
};

using QueryHandler = void (ConsoleQuery::*)() const;

constexpr auto query_specs = std::to_array<CommandSpec<QueryHandler>>({
    {"help", "", "This list", &ConsoleQuery::help},
    {"status", "", "The broker's health and metrics", &ConsoleQuery::status},
    {"clients", "[PREFIX] [CURSOR]", "Sessions, online and offline, whose client id starts with PREFIX",
     &ConsoleQuery::clients},
    {"client", "ID [IDENTITY]", "One client, with its subscriptions and its queue", &ConsoleQuery::client},
    {"log", "[LINES]", "The end of the log", &ConsoleQuery::log},
    {"log-level", "[LEVEL]", "Shows the log level, or sets it until the next reload", &ConsoleQuery::log_level},
    {"devices", "[CURSOR]", "The device registry", &ConsoleQuery::devices},
    {"revoked", "[CURSOR]", "The certificates, identities and serial numbers that are revoked", &ConsoleQuery::revoked},
    {"accounts", "[CURSOR]", "The accounts that management has set or removed", &ConsoleQuery::accounts},
    {"audit", "[LINES]", "The latest commands and refusals, with their outcomes", &ConsoleQuery::audit},
    {"delete-session", "ID [IDENTITY]", "Ends a session, with its subscriptions and queue", &ConsoleQuery::command},
    {"reset-time-floor", "", "Resets the earliest time for certificate checks to the system clock",
     &ConsoleQuery::command},
    {"backup", "[TICKET]", "Starts a backup, or with its ticket fetches the next chunk", &ConsoleQuery::backup},
    {"reload", "", "Reloads the configuration files", &ConsoleQuery::reload},
});

void ConsoleQuery::help() const {
  reply(Json{{"console", describe_specs<QueryHandler>(query_specs)}, {"management", describe_commands()}});
}

}  // namespace

void answer_console(const ConsoleDeps& deps, const Request& request, const OnAnswer& reply) {
  Tokens operands;
  if (const auto spec = find_command<QueryHandler>(query_specs, request.text, operands)) {
    (ConsoleQuery{deps, request, operands, reply}.*(*spec)->action)();
  } else {
    reply(std::unexpected(spec.error()));
  }
}

}  // namespace ternmq::broker
