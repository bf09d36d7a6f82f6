#include "unikernel/storage/installer.hpp"

#include <openssl/rand.h>

#include "base/assert.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/disk/installation.hpp"
#include "unikernel/sys/image_config.hpp"
#include "unikernel/sys/kernel.hpp"
#include "unikernel/sys/keyboard.hpp"

namespace ternmq::unikernel {
namespace {

using namespace storage;
using namespace std::chrono_literals;
using kernel::write_line;

constexpr std::size_t choices_max = 9;

struct Console final : LogSink {
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return true; }
  void write(LogLevel /*level*/, std::string_view line) override { write_line(line); }
};

// Does not restart, because that could start the broker from the ISO.
[[noreturn]] void give_up(std::string_view why) {
  write_line(fmt::format("ternmq was not installed: {}", why));
  write_line("The machine can be switched off.");
  kernel::sleep_forever();
}

template <typename Value>
Value must(Outcome<Value> outcome, const Disk& disk) {
  if (!outcome) {
    give_up(fmt::format("{}: {}", disk.describe(), outcome.error().text));
  }
  if constexpr (!std::is_void_v<Value>) {
    return std::move(*outcome);
  }
}

char ask(std::string_view question) {
  keyboard::prompt(question);
  return keyboard::await_key();
}

Disk& choose(std::vector<Disk>& disks) {
  std::erase_if(disks, [](const Disk& it) { return it.device->geometry().is_read_only; });
  if (disks.empty()) {
    give_up(fmt::format("there is no disk to write to; attach one as {}", disk_kinds));
  }
  // A second ternmq disk would keep the machine from starting.
  if (std::ranges::any_of(disks, [](const Disk& it) { return it.layout.has_value(); })) {
    std::erase_if(disks, [](const Disk& it) { return !it.layout; });
  }
  if (disks.size() == 1) {
    return disks.front();
  }
  for (std::size_t index = 0; index < std::min(disks.size(), choices_max); ++index) {
    write_line(fmt::format("  {}: {}, which holds {}", index + 1, disks[index].describe(), disks[index].content()));
  }
  const auto index = static_cast<std::size_t>(ask("Press the number of the disk to install on.") - '1');
  if (index >= std::min(disks.size(), choices_max)) {
    give_up("no disk was chosen, and none was changed");
  }
  return disks[index];
}

void erase(Disk& disk) {
  write_line(fmt::format("The target is {}, which holds {}.", disk.describe(), disk.content()));
  if (ask("Press E to erase all of it and install ternmq, or any other key to leave it as it is.") != 'e') {
    give_up("the disk was left as it is");
  }
  Guid seed;
  TERNMQ_ASSERT(RAND_bytes(reinterpret_cast<std::uint8_t*>(&seed), sizeof(seed)) == 1);
  disk.layout = must(Layout::create(*disk.device, seed), disk);
}

// Marks a new store as encrypted or not. For an existing store, checks its format, and the key if there is one.
void prepare_data(Disk& disk, const std::optional<DiskKey>& key) {
  Console console;
  const auto volume = must(DiskVolume::open(*disk.device, *disk.layout, console), disk);
  if (key || !is_encrypted(*volume)) {
    must(unwrap(*volume, key), disk);
  }
}

}  // namespace

void install(Disks& disks, bool replaces_configuration) {
  Disk& disk = choose(disks.all);
  const auto installed = disk.layout ? must(Installation{*disk.device, *disk.layout}.choice(), disk) : std::nullopt;
  std::vector<std::uint8_t> kept;
  if (installed && !replaces_configuration) {
    kept = must(Installation{*disk.device, *disk.layout}.read_configuration(installed->good), disk);
  }
  const Bytes configuration = kept.empty() ? kernel::module_bytes(abi::Module::configuration) : Bytes(kept);
  if (const auto opened = open_config(configuration); !opened) {
    give_up(opened.error());
  }
  System system{.configuration = configuration, .loader = kernel::module_bytes(abi::Module::loader)};
  system.kernels[processor::is_aarch64 ? 1 : 0] = kernel::module_bytes(abi::Module::kernel);
  if (system.is_signed() && !std::ranges::equal(configuration, kernel::module_bytes(abi::Module::configuration))) {
    give_up(
        "a signed system must use its own configuration, but the disk has another; choose U in the menu to replace it");
  }
  if (!disk.layout) {
    erase(disk);
  }
  write_line(fmt::format("{} {}.", installed ? "Updating" : "Installing on", disk.describe()));
  prepare_data(disk, disks.key);
  must(Installation{*disk.device, *disk.layout}.install(system), disk);
  if (installed) {
    const bool has_trial = must(Installation{*disk.device, *disk.layout}.choice(), disk)->trial != 0;
    write_line(fmt::format("TERNMQ UPDATED. Its data {}.{}",
                           kept.empty() ? "stays, and the configuration is the ISO's" : "and its configuration stay",
                           has_trial ? " If the new system does not come up, the old one boots next." : ""));
  } else {
    write_line("TERNMQ INSTALLED.");
  }
  write_line(disks.key ? "The data is encrypted, so the medium with the key must stay attached. Powering off."
                       : "Detach the ISO before the next start. Powering off.");
  const RunTime read_by = kernel::run_time() + 3s;
  while (kernel::run_time() < read_by) {
    kernel::sleep_until(read_by);
  }
  kernel::call(abi::Call::power_off);
  __builtin_trap();
}

}  // namespace ternmq::unikernel
