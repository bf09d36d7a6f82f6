// Tables and protocols are read by their offsets in UEFI 2.10.
#include "aarch64/uefi.hpp"

#include "clocks.hpp"
#include "memory.hpp"
#include "random.hpp"
#include "words.hpp"

namespace ternmq::kernel::arch::uefi {
namespace {

using processor::address_of;

struct Guid {
  std::uint64_t low, high;
  bool operator==(const Guid&) const = default;
};

constexpr Guid loaded_image{0x11D2'9562'5B1B'31A1, 0x3B72'69C9'A000'3F8E};
constexpr Guid graphics{0x4A38'23DC'9042'A9DE, 0x6A51'80D0'DE7A'FB96};
constexpr Guid generator{0x433D'EADE'3152'BCA5, 0x441F'29DC'1CC0'2E86};
constexpr Guid acpi_table{0x11D3'E4F1'8868'E871, 0x8188'3CC7'8000'22BC};
constexpr Guid device_tree{0x41A5'F19C'B1B6'21D5, 0xE0AA'692C'15D9'0B83};

enum class Service : std::uint16_t { get_memory_map = 56, handle_protocol = 152, exit = 232, locate_protocol = 320 };

constexpr std::uint32_t free_kind = 7;
constexpr std::uint32_t device_kind = 11;

alignas(8) std::array<std::uint8_t, 32 << 10> memory_map;
std::uint64_t map_bytes = 0;
std::uint64_t entry_bytes = 0;

std::uint64_t word_at(std::uintptr_t address) { return peek<std::uint64_t>(address); }

template <typename... Arguments>
bool call(std::uintptr_t slot, Arguments... arguments) {
  return peek<std::uint64_t (*)(Arguments...)>(slot)(arguments...) == 0;
}

template <typename... Arguments>
bool call(std::uintptr_t system, Service service, Arguments... arguments) {
  return call(word_at(system + 96) + static_cast<std::uintptr_t>(service), arguments...);
}

std::uintptr_t locate(std::uintptr_t system, const Guid& protocol) {
  std::uintptr_t found = 0;
  return call(system, Service::locate_protocol, &protocol, nullptr, &found) ? found : 0;
}

std::uintptr_t find_table(std::uintptr_t system, const Guid& kind) {
  for (std::uint64_t index = 0; index < word_at(system + 104); ++index) {
    if (const std::uintptr_t entry = word_at(system + 112) + 24 * index; peek<Guid>(entry) == kind) {
      return word_at(entry + 16);
    }
  }
  return 0;
}

Display find_display(std::uintptr_t system) {
  constexpr std::uint32_t last_plain_format = 1;
  const std::uintptr_t protocol = locate(system, graphics);
  const std::uintptr_t mode = protocol == 0 ? 0 : word_at(protocol + 24);
  if (mode == 0 || peek<std::uint32_t>(word_at(mode + 8) + 12) > last_plain_format) {
    return {};
  }
  const std::uintptr_t facts = word_at(mode + 8);
  return {.kind = Display::Kind::pixels,
          .address = word_at(mode + 24),
          .line_bytes = 4 * peek<std::uint32_t>(facts + 32),
          .width = peek<std::uint32_t>(facts + 4),
          .height = peek<std::uint32_t>(facts + 8),
          .pixel_bytes = 4,
          .may_be_cached = false};
}

// The firmware's clock is assumed to be in UTC.
std::uint64_t read_clock_s(std::uintptr_t system) {
  struct alignas(4) {
    std::uint16_t year;
    std::uint8_t month, day, hour, minute, second;
    std::array<std::uint8_t, 9> rest;
  } time{};
  return call(word_at(system + 88) + 24, &time, nullptr)
             ? seconds_since_epoch(time.year, time.month, time.day, time.hour, time.minute, time.second)
             : 0;
}

// Calls `visit(range, kind)`.
template <typename Visit>
void for_each_range(Visit visit) {
  for (std::uintptr_t at = address_of(&memory_map); at < address_of(&memory_map) + map_bytes; at += entry_bytes) {
    visit(Range{word_at(at + 8), word_at(at + 8) + word_at(at + 24) * abi::page_bytes}, peek<std::uint32_t>(at));
  }
}

// Code and data of the loader and of the boot services.
bool is_free_later(std::uint32_t kind) { return kind >= 1 && kind <= 4; }

}  // namespace

FirmwareInfo query_firmware(std::uintptr_t image, std::uintptr_t system, BootInfo& facts) {
  if (std::uintptr_t loaded = 0; call(system, Service::handle_protocol, image, &loaded_image, &loaded)) {
    facts.set_command_line(processor::at_address<char16_t>(word_at(loaded + 56)), peek<std::uint32_t>(loaded + 48) / 2);
  }
  if (const std::uintptr_t protocol = locate(system, generator)) {
    call(protocol + 8, protocol, nullptr, sizeof(random_seed), &random_seed);
  }
  facts.display = find_display(system);
  facts.acpi_root = find_table(system, acpi_table);
  return {find_table(system, device_tree), read_clock_s(system)};
}

void print(std::uintptr_t system, std::string_view text) {
  const std::uintptr_t console = word_at(system + 64);
  for (const char letter : text) {
    const std::array<char16_t, 2> wide{static_cast<char16_t>(letter)};
    call(console + 8, console, wide.data());
  }
}

bool exit_boot_services(std::uintptr_t image, std::uintptr_t system, Display& display) {
  bool has_left = false;
  // ExitBootServices fails if the memory map has changed since it was read, so retry.
  for (int tries = 0; tries < 4 && !has_left; ++tries) {
    std::uint64_t key = 0;
    std::uint32_t version = 0;
    map_bytes = memory_map.size();
    has_left = call(system, Service::get_memory_map, &map_bytes, memory_map.data(), &key, &entry_bytes, &version) &&
               call(system, Service::exit, image, key);
  }
  if (!has_left) {
    return false;
  }
  asm volatile("msr daifset, #0xF");
  for_each_range([&](Range range, std::uint32_t kind) {
    if (kind == free_kind || is_free_later(kind)) {
      memory::add(range, kind == free_kind);
    }
    // A hypervisor reads a framebuffer in RAM through the caches, so it must be mapped as cacheable.
    display.may_be_cached |= kind != device_kind && range.begin <= display.address && display.address < range.end;
  });
  return true;
}

void release_boot_memory() {
  for_each_range([](Range range, std::uint32_t kind) {
    if (is_free_later(kind)) {
      memory::release(range);
    }
  });
}

}  // namespace ternmq::kernel::arch::uefi
