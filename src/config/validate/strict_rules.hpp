// The checks of a TOML configuration beyond its types, and the defaults that depend on other keys. Access is denied by
// default.
#pragma once
#include <functional>
#include <string_view>

#include "config/model/config.hpp"

namespace ternmq::config {

// The keys that the user wrote in one table, each with its file and line.
class KeyLocations {
 public:
  explicit KeyLocations(Source table) : table_(std::move(table)) {}

  void add(std::string_view key, Source where) { keys_.emplace(key, std::move(where)); }
  [[nodiscard]] bool has(std::string_view key) const { return keys_.contains(key); }
  // For a missing key, the location of the table itself.
  [[nodiscard]] const Source& where(std::string_view key = {}) const {
    return has(key) ? keys_.find(key)->second : table_;
  }

 private:
  Source table_;
  std::map<std::string, Source, std::less<>> keys_;
};

// "port 1883", or "the socket" and its path.
std::string place_of(const Listener& listener);

// Catches 0.0.0.0/1 with 128.0.0.0/1, and 2000::/3, as well as /0.
[[nodiscard]] bool is_wide_open(const std::vector<Network>& networks);

// Fills in the defaults that depend on the transport, checks the listener, and reads its accounts.
void complete_listener(Listener& listener, const KeyLocations& keys, Report& report);

void add_rule(Policy& policy, const RuleEntry& entry, const KeyLocations& keys, Report& report);
void add_default_rights(Policy& policy);
void check_roles(const Access& access, const KeyLocations& keys, Report& report);
void complete_management_keys(Access& access, const KeyLocations& keys, Report& report);
void check_limits(const Limits& limits, const KeyLocations& keys, Report& report);
// Fills in the servers' ports.
void complete_time(Timekeeping& time, const KeyLocations& keys, Report& report);
// Clears the paths if storage is not enabled.
void complete_storage(Storage& storage, const KeyLocations& keys, Report& report);
void check_telemetry(const Telemetry& telemetry, const KeyLocations& keys, Report& report);

void check_mount_point(const std::string& mount_point, const Source& where, Report& report);
// That the file is named if, and only if, a listener uses it.
void check_dynamic_security(const Config& config, const Source& whole, Report& report);

}  // namespace ternmq::config
