#include "broker/auth/stored_rules.hpp"

#include "broker/ipc/barriers.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "config/blob/blob_body.hpp"

namespace ternmq::broker {
namespace {

constexpr std::string_view rules_entry_start = "rules ";
constexpr std::string_view rules_version = "1";

}  // namespace

// Stored rules apply only to the same configuration format, port, address and anonymous identity, so the name has all
// four.
std::string StoredRules::name_of(const config::Listener& listener) const {
  return fmt::format("{}{} {} {} {}", rules_entry_start,
                     context_.config.dialect == config::Dialect::ternmq ? "toml" : "mosquitto", listener.port,
                     address_of(listener), listener.login == config::Login::anonymous ? listener.identity : "")
      .substr(0, MetadataStore::name_bytes_max);
}

config::Config StoredRules::of_last_run() const {
  config::Config last{
      .dialect = context_.config.dialect, .access = context_.config.access, .listeners = context_.config.listeners};
  for (config::Listener& listener : last.listeners) {
    const std::string_view text = context_.shared.metadata.find(MetadataStore::Section::state, name_of(listener));
    if (auto policy =
            text.starts_with(rules_version) ? config::read_policy(text.substr(rules_version.size())) : std::nullopt) {
      listener.policy = std::make_shared<config::Policy>(std::move(*policy));
    }
  }
  return last;
}

void StoredRules::write() {
  MetadataStore& metadata = context_.shared.metadata;
  MetadataStore::Entries wanted;
  for (const config::Listener& listener : context_.setup->config().listeners) {
    if (listener.policy != nullptr && listener.protocol != config::Protocol::http) {
      wanted.emplace(name_of(listener), std::string(rules_version) + config::write_policy(*listener.policy));
    }
  }
  const MetadataStore::Entries& entries = metadata.all(MetadataStore::Section::state);
  for (auto next = entries.lower_bound(rules_entry_start);
       next != entries.end() && next->first.starts_with(rules_entry_start);) {
    const auto& [name, text] = *next++;
    if (const auto same = wanted.find(name); same != wanted.end() && same->second == text) {
      wanted.erase(same);
    } else {
      metadata.erase(journal_, MetadataStore::Section::state, std::string(name));
    }
  }
  for (auto& [name, text] : wanted) {
    if (journal_.health() != StoreHealth::full) {
      // Rules can be large, and the disk reserve is for writes that free space.
      metadata.put(journal_, MetadataStore::Section::state, name, std::move(text));
    }
  }
  journal_.submit();
}

void StoredRules::write_when_routed(std::function<void()> then) {
  if (!journal_.is_on()) {
    then();
    return;
  }
  awaited_ = barriers_.expect(BarrierKind::synced, context_.everyone);
  then_ = std::move(then);
}

void StoredRules::on_synced() {
  if (then_ && barriers_.is_confirmed(BarrierKind::synced, awaited_)) {
    write();
    std::exchange(then_, {})();
  }
}

}  // namespace ternmq::broker
