// Puts requests to a broker's console, and reads its JSON. Failures and refusals are exceptions.
#pragma once
#include <stdexcept>
#include <string>
#include <vector>

#include "ctl/client/broker_connection.hpp"

namespace ternmq::ctl {

// A JSON value. A member that is missing reads as empty, since a broker leaves out what does not apply.
struct Reply {
  std::string name;          // As a member of an object.
  std::string text;          // A string, or a number or truth value as it is written. It is not yet printable.
  std::vector<Reply> items;  // An object's members, or a list's elements.
  std::string json;          // Only an object has it. It is all ASCII.

  [[nodiscard]] const Reply& operator[](std::string_view member) const;
  [[nodiscard]] bool exists() const { return !name.empty(); }
  [[nodiscard]] bool is_true() const { return text == "true"; }
  [[nodiscard]] std::uint64_t number() const;
};

// The broker answered, and said no.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Console {
 public:
  explicit Console(const LiveBroker& broker) : connection_(broker) {}

  Reply ask(std::string_view verb, const std::vector<std::string>& operands = {});
  Reply order(std::string_view signed_command);

 private:
  Reply exchange(std::string_view topic, std::string_view payload);

  BrokerConnection connection_;
};

}  // namespace ternmq::ctl
