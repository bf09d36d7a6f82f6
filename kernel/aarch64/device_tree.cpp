// Reads a flattened device tree (Devicetree Specification 0.4, chapter 5). Debian's libfdt makes unaligned accesses,
// which fault while the MMU is off. A bus's address translation for its children is not applied.
#include <algorithm>
#include <bit>

#include "aarch64/board.hpp"
#include "acpi_tables.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "random.hpp"

namespace ternmq::kernel::arch {
namespace {

enum class Token : std::uint8_t { begin_node = 1, end_node, property, nothing };

constexpr std::uint32_t first_shared_line = 32;
constexpr std::size_t depth_max = 8;

std::uint32_t cell_at(std::uintptr_t address) { return std::byteswap(peek<std::uint32_t>(address)); }

std::uintptr_t end_of_text(std::uintptr_t at) {
  while (peek<char>(at) != '\0') {
    ++at;
  }
  return at;
}

bool is_text(std::uintptr_t at, std::string_view text) {
  return acpi::has_text_at(at, text) && peek<char>(at + text.size()) == '\0';
}

struct Value : Range {
  [[nodiscard]] std::size_t cells() const { return bytes() / 4; }

  // Cells past the end of the value are ignored.
  [[nodiscard]] std::uint64_t number(std::size_t first_cell, std::size_t count = 1) const {
    std::uint64_t result = 0;
    for (std::size_t cell = first_cell; cell < first_cell + count && cell < cells(); ++cell) {
      result = result << 32 | cell_at(begin + 4 * cell);
    }
    return result;
  }
  [[nodiscard]] std::uint64_t whole() const { return number(0, cells()); }

  [[nodiscard]] bool has(std::string_view text) const {
    for (std::uintptr_t at = begin; at < end; at = end_of_text(at) + 1) {
      if (is_text(at, text)) {
        return true;
      }
    }
    return false;
  }
};

struct Node {
  std::uintptr_t name = 0;
  std::uintptr_t properties = 0;
  std::uintptr_t names = 0;
  const Node* parent = nullptr;

  Value operator[](std::string_view wanted) const {
    for (std::uintptr_t at = properties;;) {
      const auto token = static_cast<Token>(cell_at(at));
      if (token != Token::property && token != Token::nothing) {
        return {};
      }
      const Value value = token == Token::property ? Value{{at + 12, at + 12 + cell_at(at + 4)}} : Value{{at, at + 4}};
      if (token == Token::property && is_text(names + cell_at(at + 8), wanted)) {
        return value;
      }
      at = memory::round_up(value.end, 4);
    }
  }

  [[nodiscard]] bool is_named(std::string_view text) const { return is_text(name, text); }
  [[nodiscard]] bool is(std::string_view kind) const { return (*this)["compatible"].has(kind); }
  [[nodiscard]] bool is_on() const { return (*this)["status"].bytes() == 0 || (*this)["status"].has("okay"); }

  // One address range of the node's "reg" property. Empty if `index` is past the last.
  [[nodiscard]] Range place(std::size_t index = 0) const {
    const std::size_t address_cells = (*parent)["#address-cells"].whole();
    const std::size_t size_cells = (*parent)["#size-cells"].whole();
    const std::size_t first = index * (address_cells + size_cells);
    const std::uint64_t begin = (*this)["reg"].number(first, address_cells);
    return {begin, begin + (*this)["reg"].number(first + address_cells, size_cells)};
  }

  template <typename Use>
  void for_each_place(Use use) const {
    for (std::size_t index = 0; place(index).bytes() != 0; ++index) {
      use(place(index));
    }
  }
};

template <typename Visit>
void for_each_node(std::uintptr_t tree, Visit visit) {
  std::array<Node, depth_max> path;
  std::size_t depth = 0;
  for (std::uintptr_t at = tree + cell_at(tree + 8); at < tree + cell_at(tree + 4);) {
    const auto token = static_cast<Token>(cell_at(at));
    at += 4;
    if (token == Token::begin_node) {
      const Node node{at, memory::round_up(end_of_text(at) + 1, 4), tree + cell_at(tree + 12),
                      depth == 0 || depth >= depth_max ? nullptr : &path[depth - 1]};
      path[std::min(depth++, depth_max - 1)] = node;
      if (node.parent != nullptr && node.is_on()) {
        visit(node);
      }
      at = node.properties;
    } else if (token == Token::end_node) {
      --depth;
    } else if (token == Token::property) {
      at = memory::round_up(at + 8 + cell_at(at), 4);
    } else if (token != Token::nothing) {
      return;
    }
  }
}

void read_pci(const Node& node) {
  constexpr std::uint64_t narrow_memory = 2;
  constexpr std::size_t range_cells = 7;
  platform.buses.pci_physical = node.place().begin;
  platform.buses.pci_bus_count = static_cast<std::uint32_t>(std::min<std::uint64_t>(node.place().bytes() >> 20, 256));
  board.first_device_id = static_cast<std::uint32_t>(node["msi-map"].number(2) - node["msi-map"].number(0));
  const Value ranges = node["ranges"];
  for (std::size_t first = 0; first < ranges.cells(); first += range_cells) {
    if (bits_of(ranges.number(first), 24, 2) == narrow_memory) {
      platform.buses.pci_free_memory = static_cast<std::uint32_t>(ranges.number(first + 3, 2));
    }
  }
}

void read_controller(const Node& node) {
  if (node.is("arm,gic-v3")) {
    board.distributor = node.place().begin;
    for (std::size_t index = 1; index <= std::max<std::uint64_t>(node["#redistributor-regions"].whole(), 1); ++index) {
      board.redistributors.add(node.place(index));
    }
  } else if (node.is("arm,cortex-a15-gic") || node.is("arm,gic-400")) {
    board.distributor = node.place().begin;
    board.cpu_interface = node.place(1).begin;
  } else if (node.is("arm,gic-v3-its") && board.its == 0) {
    board.its = node.place().begin;
  } else if (node.is("arm,gic-v2m-frame")) {
    board.msi_frame = node.place().begin;
  }
}

void read_device(const Node& node) {
  if (node["device_type"].has("cpu")) {
    board.cpus.add(node["reg"].whole());
  } else if (node.is("arm,psci-0.2") || node.is("arm,psci-1.0")) {
    board.has_psci = true;
    board.psci_uses_hvc = node["method"].has("hvc");
  } else if ((node.is("arm,pl011") || node.is("ns16550a")) && board.serial.address == 0) {
    board.serial = {node.place().begin, node.is("arm,pl011"), 1U << node["reg-shift"].whole()};
  } else if (node.is("arm,pl031")) {
    board.rtc_address = node.place().begin;
  } else if (node.is("virtio,mmio")) {
    board.virtio_slots.add(
        {node.place().begin, first_shared_line + static_cast<std::uint32_t>(node["interrupts"].number(1))});
  } else if (node.is("pci-host-ecam-generic") && platform.buses.pci_physical == 0) {
    read_pci(node);
  } else {
    read_controller(node);
  }
}

void read_memory(std::uintptr_t tree) {
  for_each_node(tree, [](const Node& node) {
    if (node["device_type"].has("memory")) {
      node.for_each_place([](Range ram) { memory::add(ram); });
    }
  });
  for_each_node(tree, [](const Node& node) {
    if (node.parent->is_named("reserved-memory")) {
      node.for_each_place(memory::reserve);
    }
  });
  const Value reserved{{tree + cell_at(tree + 16), tree + cell_at(tree + 4)}};
  for (std::size_t cell = 0; reserved.number(cell + 2, 2) != 0; cell += 4) {
    memory::reserve({reserved.number(cell, 2), reserved.number(cell, 2) + reserved.number(cell + 2, 2)});
  }
}

}  // namespace

void read_device_tree(std::uintptr_t tree, BootInfo& facts, bool is_direct_boot) {
  if (tree == 0 || cell_at(tree) != 0xD00D'FEED) {
    return;
  }
  for_each_node(tree, [&](const Node& node) {
    if (!node.is_named("chosen")) {
      read_device(node);
      return;
    }
    split_modules({node["linux,initrd-start"].whole(), node["linux,initrd-end"].whole()}, facts);
    random_seed ^= node["kaslr-seed"].whole() ^ node["rng-seed"].whole();
    if (is_direct_boot) {
      facts.set_command_line(processor::at_address<char>(node["bootargs"].begin), node["bootargs"].bytes());
    }
  });
  if (is_direct_boot) {
    read_memory(tree);
  }
}

}  // namespace ternmq::kernel::arch
