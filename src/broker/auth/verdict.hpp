// The answer to an access check.
#pragma once
#include <string_view>

#include "config/model/rules.hpp"

namespace ternmq::broker {

struct Verdict {
  bool allows = false;
  std::string_view why;
  const config::Rule* rule = nullptr;  // The rule that decided, if any.
};

}  // namespace ternmq::broker
