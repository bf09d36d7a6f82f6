#include "unikernel/sys/cpu_description.hpp"

#include <fmt/core.h>

#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

CpuDescription describe_cpu() {
  using enum processor::Capability;
  const abi::Machine& machine = kernel::platform().machine;
  const std::uint32_t maker = machine.cpu_model >> 24;
  const std::uint32_t part = machine.cpu_model >> 4 & 0xFFF;
  CpuDescription cpu{"aarch64", fmt::format("maker {:#x}, part {:#x}", maker, part)};
  constexpr std::uint32_t arm = 0x41;
  for (const auto& [known, name] : {std::pair{0xD03U, "Cortex-A53"},
                                    {0xD07U, "Cortex-A57"},
                                    {0xD08U, "Cortex-A72"},
                                    {0xD0BU, "Cortex-A76"},
                                    {0xD0CU, "Neoverse N1"},
                                    {0xD40U, "Neoverse V1"},
                                    {0xD49U, "Neoverse N2"},
                                    {0xD4FU, "Neoverse V2"}}) {
    cpu.name = maker == arm && part == known ? name : cpu.name;
  }
  for (const auto& [feature, capability] : {std::pair{"aes", aes},
                                            {"pmull", carryless_multiply},
                                            {"sha2", sha256},
                                            {"sha512", sha512},
                                            {"atomics", atomics},
                                            {"rng", random},
                                            {"paca", signed_returns},
                                            {"mte", tags}}) {
    if (processor::has(machine, capability)) {
      cpu.features.emplace_back(feature);
    }
  }
  return cpu;
}

}  // namespace ternmq::unikernel
