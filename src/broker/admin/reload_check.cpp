#include "broker/admin/reload_check.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::broker {
namespace {

using config::Config;

// Ignores order and duplicates, since packing a configuration sorts its lists and removes duplicates.
template <typename Item>
bool is_same_set(const std::vector<Item>& a, const std::vector<Item>& b) {
  const auto is_within = [](const auto& part, const auto& whole) {
    return std::ranges::all_of(part, [&](const Item& it) { return std::ranges::count(whole, it) != 0; });
  };
  return is_within(a, b) && is_within(b, a);
}

bool is_same_socket(const config::Listener& a, const config::Listener& b) {
  const auto facts = [](const config::Listener& it) {
    return std::tie(it.port, it.path, it.transport, it.protocol, it.family, it.identity_from, it.is_control,
                    it.interface, it.mount_point);
  };
  return facts(a) == facts(b) && is_same_set(a.bind, b.bind);
}

bool is_same_bridge(const config::Bridge& a, const config::Bridge& b) {
  return a.name == b.name && a.queue_while_down == b.queue_while_down && a.topics == b.topics;
}

// Reorders `wanted` to match `running`. Returns an item that only one of them has, if any.
template <typename Item, typename IsSame>
const Item* put_in_order(std::vector<Item>& wanted, const std::vector<Item>& running, IsSame is_same) {
  auto next = wanted.begin();
  for (const Item& item : running) {
    const auto found = std::find_if(next, wanted.end(), [&](const Item& it) { return is_same(it, item); });
    if (found == wanted.end()) {
      return &item;
    }
    std::rotate(next++, found, found + 1);
  }
  return next == wanted.end() ? nullptr : &*next;
}

std::string_view changed_setting(Config a, const Config& b) {
  const bool has_same_lists = is_same_set(a.telemetry.filters, b.telemetry.filters) &&
                              is_same_set(a.network.dns, b.network.dns) && is_same_set(a.time.sntp, b.time.sntp) &&
                              is_same_set(a.time.nts, b.time.nts);
  if (has_same_lists) {
    a.telemetry.filters = b.telemetry.filters;
    a.network.dns = b.network.dns;
    a.time.sntp = b.time.sntp;
    a.time.nts = b.time.nts;
  }
  if (a.time.nts_ca.content == b.time.nts_ca.content) {
    a.time.nts_ca = b.time.nts_ca;
  }
  const auto changes = std::to_array<std::pair<bool, std::string_view>>({
      {a.dialect != b.dialect, "the configuration format"},
      {a.server.shards != b.server.shards, "shards"},
      {a.server.event_loop != b.server.event_loop, "event_loop"},
      {a.server.gather_us != b.server.gather_us, "gather_us"},
      {a.server.client_id_scope != b.server.client_id_scope, "client_id_scope"},
      {a.server.tcp_nodelay != b.server.tcp_nodelay, "tcp_nodelay"},
      {a.server.watchdog_s != b.server.watchdog_s, "watchdog_s"},
      {a.server.seccomp != b.server.seccomp, "seccomp"},
      {a.server.user != b.server.user, "user"},
      {a.server.pid_file != b.server.pid_file, "pid_file"},
      {a.server.control_socket != b.server.control_socket, "control_socket"},
      {a.limits.topic_levels_max != b.limits.topic_levels_max, "topic_levels_max"},
      {a.limits.when_full != b.limits.when_full, "when_full"},
      {(a.limits.address_connections_max == 0) != (b.limits.address_connections_max == 0),
       "address_connections_max, to or from 0,"},
      {a.access.dynamic_security_file != b.access.dynamic_security_file ||
           (a.access.dynamic_security == nullptr) != (b.access.dynamic_security == nullptr),
       "dynamic security's file"},
      {a.network != b.network, "[network]"},
      {a.time != b.time, "[time]"},
      {a.storage != b.storage, "[storage], or persistence,"},
      {a.telemetry != b.telemetry, "[telemetry]"},
  });
  const auto changed = std::ranges::find(changes, true, &std::pair<bool, std::string_view>::first);
  return changed == changes.end() ? "" : changed->second;
}

}  // namespace

std::optional<std::string> check_reloadable(Config& wanted, const Config& running) {
  if (const std::string_view setting = changed_setting(wanted, running); !setting.empty()) {
    return fmt::format("a change of {} needs a restart", setting);
  }
  if (const config::Listener* const odd = put_in_order(wanted.listeners, running.listeners, is_same_socket)) {
    return fmt::format("the listener on {} was added, removed, or changed in kind or address, which needs a restart",
                       odd->path.empty() ? fmt::format("port {}", odd->port) : quote(odd->path));
  }
  if (const config::Bridge* const odd = put_in_order(wanted.bridges, running.bridges, is_same_bridge)) {
    return fmt::format("the bridge {} was added, removed, or changed in its topics or queueing, which needs a restart",
                       quote(odd->name));
  }
  return std::nullopt;
}

}  // namespace ternmq::broker
