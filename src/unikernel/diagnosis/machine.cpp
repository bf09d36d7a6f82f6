// The diagnosis of the CPUs, the memory, the buses, the entropy and the clock.
#include <algorithm>

#include "base/build_date.hpp"
#include "unikernel/diagnosis/checks.hpp"
#include "unikernel/loop/entropy.hpp"
#include "unikernel/loop/memory_plan.hpp"
#include "unikernel/runtime/allocation.hpp"
#include "unikernel/sys/cpu_description.hpp"

namespace ternmq::unikernel::diagnosis {
namespace {

using namespace std::chrono_literals;

struct Stalls {
  Duration longest{};
  std::uint64_t count = 0;  // Stalls of over a millisecond.
  std::atomic<bool> is_done = false;

  void watch() {
    const RunTime began = kernel::run_time();
    for (RunTime last = began; last - began < 1s;) {
      const RunTime now = kernel::run_time();
      longest = std::max(longest, now - last);
      count += now - std::exchange(last, now) > 1ms ? 1 : 0;
    }
    is_done = true;
    kernel::wake(abi::Program::broker, 0);
  }
};

std::vector<Stalls> watch_all_cpus() {
  std::vector<Stalls> all(kernel::platform().cpu_count);
  const auto watch_and_sleep = [](Stalls* it) {
    it->watch();
    kernel::sleep_forever();
  };
  for (std::uint32_t cpu = 1; cpu < all.size(); ++cpu) {
    kernel::start_thread<Stalls>(cpu, watch_and_sleep, &all[cpu]);
  }
  all.front().watch();
  while (!std::ranges::all_of(all, [](const Stalls& it) { return it.is_done.load(); })) {
    kernel::sleep_until(never);
  }
  return all;
}

}  // namespace

void check_cpu(Report& report) {
  const CpuDescription cpu = describe_cpu();
  const std::uint32_t count = kernel::platform().cpu_count;
  const std::string_view plain_firmware = processor::is_aarch64 ? "direct boot" : "BIOS";
  const std::string_view firmware = kernel::platform().machine.has_uefi ? "UEFI" : plain_firmware;
  say("CPU", fmt::format("{} x {}; {}, {}", count, cpu.name, cpu.architecture, firmware));
  std::string features;
  for (const std::string_view feature : cpu.features) {
    features.append(features.empty() ? "" : " ").append(feature);
  }
  say("", features);
  report.json["firmware"] = firmware;
  report.json["cpu"] = {
      {"architecture", cpu.architecture}, {"name", cpu.name}, {"count", count}, {"features", cpu.features}};
  if (std::ranges::count(cpu.features, "aes") == 0) {
    report.cautions.emplace_back("the CPU has no AES instructions, so TLS is slow; choose the host's CPU model");
  }
}

void check_memory(Report& report) {
  const std::uint64_t ram_bytes = kernel::platform().machine.ram_bytes;
  const std::size_t half = std::min(heap().free_bytes() / 4, 64 * mib);  // Larger than the caches, if memory allows.
  std::vector<std::uint8_t> memory(2 * half);
  const std::uint64_t rate =
      per_second(half, time_each([&] { return std::memcpy(&memory[half], memory.data(), half) != nullptr; }));
  say("Memory", fmt::format("{}, of which the broker gets {}; copies {}", to_size_text(ram_bytes),
                            to_size_text(heap().total_bytes()), to_rate_text(rate)));
  report.json["memory"] = {{"bytes", ram_bytes}, {"heap_bytes", heap().total_bytes()}, {"copy_bytes_per_s", rate}};
  if (heap().total_bytes() < shard_bytes_min) {
    report.obstacles.emplace_back("there is too little memory; give the machine at least 64 MiB");
  }
}

void check_pci(const Hardware& hardware, Report& report) {
  constexpr std::uint32_t bridge_class = 6;
  const bool is_confined = kernel::platform().machine.confines_devices;
  std::string text;
  Json items = Json::array();
  for (const PciFunction& it : hardware.pci) {
    const std::string ids = fmt::format("{:04x}:{:04x}", it.vendor(), it.model());
    items.push_back(Json{{"place", it.name()}, {"id", ids}, {"class", fmt::format("{:06x}", it.kind())}});
    text += it.kind() >> 16 == bridge_class || text.size() > 100 ? "" : ids + " ";
  }
  say("PCI", fmt::format("{} functions, {}: {}", items.size(), is_confined ? "confined by an IOMMU" : "no IOMMU",
                         text.size() > 100 ? text + "..." : std::string(trim(text))));
  report.json["pci"] = std::move(items);
  report.json["iommu"] = is_confined;
}

void check_entropy(std::string_view sources, Report& report) {
  say("Entropy", sources.empty() ? "none" : sources);
  std::vector<std::string_view> each = sources.empty() ? std::vector<std::string_view>() : split(sources, ',');
  std::ranges::transform(each, each.begin(), trim);
  report.json["entropy"] = each;
  if (sources.empty()) {
    report.obstacles.emplace_back(no_entropy_text);
  }
}

void check_clock(Report& report) {
  Duration longest{};
  std::uint64_t count = 0;
  for (const Stalls& cpu : watch_all_cpus()) {
    longest = std::max(longest, cpu.longest);
    count += cpu.count;
  }
  const Now now = kernel::clocks_at(kernel::run_time());
  const std::string time = to_iso_time(now.stored()).substr(0, 19) + "Z";
  const std::string_view source = kernel::platform().machine.has_host_clock ? "host" : "battery";
  say("Clock", fmt::format("{}, from the {} clock", time, source));
  say("Stalls", fmt::format("{} over 1 ms in a busy second; the longest took {}", count, to_time_text(longest)));
  report.json["clock"] = {{"time", time}, {"source", source}, {"stalls", count}, {"longest_stall_us", to_us(longest)}};
  if (now.wall < build_date()) {
    report.cautions.emplace_back("the clock is behind this release's date; set it, or name servers under [time]");
  }
  if (longest > 100ms) {
    report.cautions.push_back(
        fmt::format("the host stopped a CPU for {}; clients will wait as long", to_time_text(longest)));
  }
}

}  // namespace ternmq::unikernel::diagnosis
