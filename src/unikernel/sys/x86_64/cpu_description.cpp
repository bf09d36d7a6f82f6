#include "unikernel/sys/cpu_description.hpp"

#include "base/text.hpp"
#include "unikernel/sys/processor.hpp"

namespace ternmq::unikernel {

CpuDescription describe_cpu() {
  using processor::cpuid;
  constexpr std::uint32_t first_name_leaf = 0x8000'0002;
  std::array<processor::CpuidResult, 4> name{};
  for (std::uint32_t part = 0; part < 3 && cpuid(0x8000'0000).eax >= first_name_leaf + 2; ++part) {
    name[part] = cpuid(first_name_leaf + part);
  }
  CpuDescription cpu{"x86_64", std::string(trim(reinterpret_cast<const char*>(name.data())))};
  const std::uint32_t basic = cpuid(1).ecx;
  const processor::CpuidResult more = cpuid(0).eax >= 7 ? cpuid(7) : processor::CpuidResult{};
  for (const auto& [feature, word] : {std::pair{"aes", basic >> 25},
                                      {"pclmulqdq", basic >> 1},
                                      {"sha_ni", more.ebx >> 29},
                                      {"avx2", more.ebx >> 5},
                                      {"vaes", more.ecx >> 9},
                                      {"rdrand", basic >> 30},
                                      {"rdseed", more.ebx >> 18},
                                      {"smep", more.ebx >> 7},
                                      {"smap", more.ebx >> 20},
                                      {"x2apic", basic >> 21}}) {
    if ((word & 1) != 0) {
      cpu.features.emplace_back(feature);
    }
  }
  return cpu;
}

}  // namespace ternmq::unikernel
