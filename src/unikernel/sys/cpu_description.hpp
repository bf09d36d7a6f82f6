// The CPU's name and features. Each architecture has its own implementation.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace ternmq::unikernel {

struct CpuDescription {
  std::string_view architecture;
  std::string name;
  std::vector<std::string_view> features;  // Those that ternmq has a use for, by Linux's names.
};

[[nodiscard]] CpuDescription describe_cpu();

}  // namespace ternmq::unikernel
