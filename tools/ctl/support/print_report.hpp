// Shows the warnings and errors of a configuration.
#pragma once
#include <fmt/core.h>

#include <stdexcept>

#include "config/model/diagnostic.hpp"

namespace ternmq::ctl {

inline void print_and_stop_at_errors(const config::Report& report, const char* consequence) {
  fmt::print(stderr, "{}", to_string(report));
  if (!report.errors.empty()) {
    throw std::runtime_error(consequence);
  }
}

}  // namespace ternmq::ctl
