// The commands of $CONTROL/dynamic-security/v1, with Mosquitto's responses and error texts.
#pragma once
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.hpp"
#include "config/dynsec/data.hpp"

namespace ternmq::config::dynsec {

using Names = std::set<std::string, std::less<>>;
// Nothing if the library fails.
using HashPassword = std::function<std::optional<PasswordHash>(std::string_view password)>;

struct Result {
  Json responses = Json::array();
  std::optional<Data> changed;
  std::vector<std::string> changes;  // For the log, without secrets.
  Names concerned;                   // The users who must log in again. An empty name is the anonymous user.
  bool changes_default_access = false;
  Names shown;  // The users whose connections the responses list.

  // For changes that could not be kept: every command that succeeded gets this error instead.
  void fail(const std::string& error);
  // The payload for the response topic. `addresses` are those of the connections of `shown`.
  [[nodiscard]] std::string finish(const std::multimap<std::string, std::string>& addresses);
};

// A command that fails changes nothing, and the later ones still run.
[[nodiscard]] Result run_commands(const Data& data, std::string_view request, const HashPassword& hash_password);

}  // namespace ternmq::config::dynsec
