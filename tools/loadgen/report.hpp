// Prints a run's result, as a table or as JSON.
#pragma once
#include <string>

#include "loadgen/workloads.hpp"

namespace ternmq::load {

struct Heading {
  std::string workload;
  std::string transport;
  // Whether the load goes as fast as the broker lets it, with several operations in flight.
  bool floods = false;
};

void print_report(const Heading& heading, const Result& result, bool as_json);

}  // namespace ternmq::load
