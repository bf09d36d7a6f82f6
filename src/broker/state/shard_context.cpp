#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

config::Config for_a_shard(config::Config config) {
  for (config::Listener& listener : config.listeners) {
    listener.password_file = listener.crl = {};  // These can be large, and are already parsed.
    listener.psk_file.content = {};
  }
  const auto add_listener = [&](config::Transport transport) {
    config.listeners.push_back({.transport = transport, .topic_aliases_max = 0});
  };
  for (const config::Bridge& bridge : config.bridges) {
    add_listener(bridge.transport);
    config.listeners.back().is_lazy_bridge = bridge.start == config::BridgeStart::lazy;
  }
  add_listener(config::Transport::plain);
  return config;
}

}  // namespace

ShardContext::ShardContext(SharedState& its_shared, ShardIndex index, Machine& its_machine, Crypto& its_crypto,
                           LogSink& its_log)
    : shared(its_shared),
      self(index),
      machine(its_machine),
      crypto(its_crypto),
      log(its_log),
      config(for_a_shard(setup->config())) {
  others.set(self, false);
  crypto.use(setup);
  crypto.use_ticket_secrets(auth_snapshot->tickets.secrets);
}

SharedSetup ShardContext::adopt(SharedSetup new_setup) {
  SharedSetup old = std::exchange(setup, std::move(new_setup));
  auto running = config.access.dynamic_security;
  config = for_a_shard(setup->config());
  if (!config.access.dynamic_security_file.empty()) {  // The reload may have read the file before the latest change.
    config.access.dynamic_security = std::move(running);
  }
  crypto.use(setup);
  return old;
}

}  // namespace ternmq::broker
