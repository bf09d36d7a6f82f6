// Sends requests to a broker's console, and reads its JSON. Failures and refusals are exceptions.
#pragma once
#include <stdexcept>
#include <string>
#include <vector>

#include "ctl/client/broker_connection.hpp"

namespace ternmq::ctl {

// A JSON value. A member that is missing reads as empty, since a broker leaves out what does not apply.
struct Reply {
  std::string name;          // The key, if this is a member of an object.
  std::string text;          // A string, or the JSON text of a number or boolean. Not escaped for a terminal.
  std::vector<Reply> items;  // An object's members, or a list's elements.
  std::string json;          // For an object only: its JSON text, all ASCII.

  [[nodiscard]] const Reply& operator[](std::string_view member) const;
  [[nodiscard]] bool exists() const { return !name.empty(); }
  [[nodiscard]] bool is_true() const { return text == "true"; }
  [[nodiscard]] std::uint64_t number() const;
};

// The broker replied with an error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Console {
 public:
  explicit Console(const LiveBroker& broker) : connection_(broker) {}

  Reply ask(std::string_view verb, const std::vector<std::string>& operands = {});
  Reply request(std::string_view signed_command);

 private:
  Reply exchange(std::string_view topic, std::string_view payload);

  BrokerConnection connection_;
};

}  // namespace ternmq::ctl
