// ternmq-ctl status, clients, log and the like: each reply of the console as text, or as JSON.
#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "ctl/client/console.hpp"
#include "ctl/commands/live_commands.hpp"
#include "ctl/support/terminal.hpp"

namespace ternmq::ctl {
namespace {

// The names of JSON members, which are also the column titles.
using Columns = std::initializer_list<std::string_view>;

std::string spaced(std::string_view name) {
  std::string words(name);
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string cell_of(const Reply& value) {
  constexpr std::array<std::string_view, 6> truths{"connected", "tls", "listed", "removed", "stored", "held"};
  if (std::ranges::count(truths, value.name) != 0) {
    return value.is_true() ? "yes" : "no";
  }
  return value.text;
}

Table table_for(Columns columns) {
  Table::Row titles;
  for (const std::string_view column : columns) {
    std::string& title = titles.emplace_back(spaced(column));
    std::ranges::transform(title, title.begin(), [](unsigned char c) { return std::toupper(c); });
  }
  return Table(std::move(titles));
}

Table::Row row_of(const Reply& object, Columns columns) {
  Table::Row cells;
  for (const std::string_view column : columns) {
    cells.push_back(cell_of(object[column]));
  }
  return cells;
}

std::string tabulate(const Reply& list, Columns columns) {
  Table table = table_for(columns);
  for (const Reply& item : list.items) {
    table.add(row_of(item, columns));
  }
  return table.str();
}

// The members that are neither objects nor lists, one to a line.
std::string describe_values(const Reply& object) {
  Table table;
  for (const Reply& member : object.items) {
    if (!member.text.empty() && member.name != "ok") {
      table.add({spaced(member.name), cell_of(member)});
    }
  }
  return table.str();
}

std::string describe_status(const Reply& status) {
  Table figures;
  for (const Reply& figure : status["figures"].items) {
    if (figure.items.empty()) {
      figures.add({spaced(figure.name), with_commas(figure.number())});
    }
    for (const Reply& sample : figure.items) {
      if (sample.number() != 0 || figure.name != "dropped_messages_total") {
        figures.add({fmt::format("{}: {}", spaced(figure.name), sample.name), with_commas(sample.number())});
      }
    }
  }
  std::string warnings;
  for (const Reply& warning : status["warnings"].items) {
    warnings += "warning: " + printable(warning.text) + "\n\n";
  }
  return describe_values(status) + "\n" + warnings + figures.str();
}

std::string describe_clients(const Reply& reply) {
  std::string text;
  for (const Reply& client : reply["clients"].items) {
    text.append(text.empty() ? "" : "\n").append(describe_values(client));
    if (!client["filters"].items.empty()) {
      text += "\n" + tabulate(client["filters"], {"filter", "qos"});
    }
    if (!client["messages"].items.empty()) {
      text += "\n" + tabulate(client["messages"], {"topic", "qos", "bytes", "state"});
    }
    const std::uint64_t waiting = client["queued"].number() + client["in_flight"].number();
    if (const std::size_t listed = client["messages"].items.size(); waiting > listed) {
      text += fmt::format("\nmessages that are not listed, being on disk or further back: {}\n", waiting - listed);
    }
  }
  if (const std::size_t shown = reply["clients"].items.size(); reply["matches"].number() > shown) {
    text +=
        fmt::format("\n{} more have this client id; name an identity after it\n", reply["matches"].number() - shown);
  }
  return text;
}

std::string describe_log(const Reply& reply) {
  std::string text;
  for (const Reply& line : reply["lines"].items) {
    text += printable(fmt::format("{} {}: {}", line["time"].text, line["level"].text, line["message"].text)) + "\n";
  }
  return text;
}

Reply show(const ConsoleCommand& command, std::string_view verb, std::string (*describe)(const Reply&)) {
  Reply reply = Console(command.broker).ask(verb, command.operands);
  fmt::print("{}", command.is_json ? reply.json + "\n" : describe(reply));
  flush_output();
  return reply;
}

// Fetches every page. A reply's list is named after the command, and the cursor is sent as the last operand.
void show_pages(const ConsoleCommand& command, std::string_view verb, std::vector<std::string> operands,
                Columns columns) {
  Console console(command.broker);
  const std::size_t cursor_at = operands.size();
  std::string objects;  // Kept serialised: a million clients as JSON values would take gigabytes.
  std::vector<Table::Row> rows;
  for (bool has_more = true; has_more;) {
    const Reply page = console.ask(verb, operands);
    for (const Reply& item : page[verb].items) {
      if (command.is_json) {
        objects.append(objects.empty() ? "" : ",").append(item.json);
      } else {
        rows.push_back(row_of(item, columns));
      }
    }
    has_more = page["next"].exists();
    if (has_more && operands.size() > cursor_at && operands.back() == page["next"].text) {
      throw std::runtime_error("the broker gave the same page twice");
    }
    operands.resize(cursor_at);
    operands.push_back(page["next"].text);
  }
  std::ranges::sort(rows);
  Table table = table_for(columns);
  for (Table::Row& row : rows) {
    table.add(std::move(row));
  }
  fmt::print("{}", command.is_json ? fmt::format(R"({{"{}":[{}],"ok":true}})", verb, objects) + "\n" : table.str());
  flush_output();
}

}  // namespace

void show_status(const ConsoleCommand& command) {
  const Reply status = show(command, "status", describe_status);
  if (command.needs_health && status["health"].text != "ok") {
    throw std::runtime_error("the broker is not healthy: " + printable(status["health"].text));
  }
}

void show_clients(const ConsoleCommand& command) {
  show_pages(command, "clients", {command.operands.empty() ? "" : command.operands.front()},
             {"client_id", "identity", "connected", "address", "since", "subscriptions", "queued", "in_flight"});
}

void show_client(const ConsoleCommand& command) { show(command, "client", describe_clients); }

void show_log(const ConsoleCommand& command) { show(command, "log", describe_log); }

void show_log_level(const ConsoleCommand& command) {
  show(command, "log-level", [](const Reply& reply) { return printable(reply["log_level"].text) + "\n"; });
}

void show_devices(const ConsoleCommand& command) {
  show_pages(command, "devices", {}, {"identity", "listed", "connected", "last_seen", "address", "serial"});
}

void show_revoked(const ConsoleCommand& command) {
  show_pages(command, "revoked", {}, {"kind", "identity", "serial", "issuer", "since"});
}

void show_accounts(const ConsoleCommand& command) { show_pages(command, "accounts", {}, {"name", "removed"}); }

void show_audit(const ConsoleCommand& command) {
  show(command, "audit", [](const Reply& reply) {
    return tabulate(reply["audit"], {"time", "sequence", "identity", "address", "command", "outcome"});
  });
}

void delete_session(const ConsoleCommand& command) {
  show(command, "delete-session",
       [](const Reply& reply) { return fmt::format("deleted sessions: {}\n", reply["deleted_sessions"].number()); });
}

void reset_time_floor(const ConsoleCommand& command) {
  show(command, "reset-time-floor", [](const Reply& reply) {
    return fmt::format("the time floor is now {}\n", printable(reply["time_floor"].text));
  });
}

void reload(const ConsoleCommand& command) {
  show(command, "reload", [](const Reply& reply) {
    return fmt::format("reloaded; closed clients: {}\n", reply["closed_clients"].number());
  });
}

}  // namespace ternmq::ctl
