// The operators' console: queries about a running broker, each with one reply in JSON.
#pragma once
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

class CommandVerifier;
class ConfigManager;
class DeviceRegistry;
class MetricsSource;
class QueueWarnings;

// The parts that the console uses.
struct ConsoleDeps {
  ShardContext& context;
  QueueWarnings& queue_warnings;
  DeviceRegistry& device_registry;
  MetricsSource& metrics;
  AdminExecutor& admin_executor;
  CommandVerifier& command_verifier;
  ConfigManager& config_manager;
};

// `reply` is called once, perhaps later.
void answer_console(const ConsoleDeps& deps, const Request& request, const OnAnswer& reply);

}  // namespace ternmq::broker
