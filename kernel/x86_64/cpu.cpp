#include "x86_64/cpu.hpp"

#include <algorithm>
#include <cstddef>

#include "arch.hpp"
#include "unikernel/sys/processor.hpp"
#include "x86_64/registers.hpp"

extern "C" const std::array<std::array<char, 16>, 256> trap_entries;
extern "C" const char call_entry, timer_entry, device_entry;

namespace ternmq::kernel::arch {
namespace {

using processor::address_of;

constexpr std::uint16_t kernel_code = 0x08;
constexpr std::size_t first_task_slot = 6;
constexpr std::uint16_t no_ports = 0xFFFF;

struct [[gnu::packed]] TaskState {
  std::uint32_t unused0;
  std::uint64_t stack;
  std::array<std::uint32_t, 6> unused1;
  std::uint64_t emergency_stack;
  std::array<std::uint16_t, 29> unused2;
  std::uint16_t port_map_offset;
  std::array<std::uint8_t, 24> padding;
};
static_assert(sizeof(TaskState) == 128 && offsetof(TaskState, port_map_offset) == 102);

// All CPUs' TSSs share one I/O permission bitmap, in which a set bit denies access to a port.
struct alignas(abi::page_bytes) Tasks {
  std::array<TaskState, abi::cpus_max> states;
  std::array<std::uint8_t, 8192 + 8> closed_ports;
};

struct Gate {
  std::uint64_t low;
  std::uint64_t high;
};

struct [[gnu::packed]] TablePointer {
  std::uint16_t limit;
  std::uint64_t base;
};

constinit Tasks tasks = [] {
  Tasks all_closed{};
  all_closed.closed_ports.fill(0xFF);
  return all_closed;
}();
constinit std::array<std::uint64_t, first_task_slot + 2 * abi::cpus_max> segments{
    0, 0x00AF'9B00'0000'FFFF, 0x00CF'9300'0000'FFFF, 0x00CF'F300'0000'FFFF, 0x00AF'FB00'0000'FFFF};
constinit std::array<Gate, trap_entries.size()> gates{};
bool saves_by_xsave = false;

std::uint16_t port_map_offset(std::uint32_t cpu) {
  return static_cast<std::uint16_t>(address_of(&tasks.closed_ports) - address_of(&tasks.states[cpu]));
}

const void* entry_for(Vector vector) {
  switch (vector) {
    case Vector::call:
      return &call_entry;
    case Vector::timer:
      return &timer_entry;
    case Vector::device:
      return &device_entry;
    default:
      return &trap_entries[static_cast<std::size_t>(vector)];
  }
}

void load_tables() {
  const TablePointer segment_table{sizeof(segments) - 1, address_of(&segments)};
  const TablePointer gate_table{sizeof(gates) - 1, address_of(&gates)};
  asm volatile("lgdt %0; lidt %1" : : "m"(segment_table), "m"(gate_table) : "memory");
}

void load_task(std::uint32_t cpu) {
  TaskState& state = tasks.states[cpu];
  state.stack = stack_top(cpu);
  state.emergency_stack = emergency_stack_top(cpu);
  const std::uint64_t base = address_of(&state);
  const std::uint64_t limit = port_map_offset(cpu) + tasks.closed_ports.size() - 1;
  const std::size_t slot = first_task_slot + 2 * cpu;
  segments[slot] = limit | (base & 0xFF'FFFF) << 16 | std::uint64_t{0x89} << 40 | base >> 24 << 56;
  asm volatile("ltr %w0" : : "r"(slot * 8) : "memory");
}

void enable_features() {
  const processor::CpuidResult basic = processor::cpuid(1);
  const std::uint32_t extended = processor::cpuid(0).eax >= 7 ? processor::cpuid(7).ebx : 0;
  saves_by_xsave = has_bit(basic.ecx, 26);
  constexpr std::uint64_t vector_registers = 3 << 9;
  const std::uint64_t xsave = saves_by_xsave ? 1 << 18 : 0;
  // With these, the kernel can neither execute nor access a program's pages.
  const std::uint64_t smep = has_bit(extended, 7) ? 1 << 20 : 0;
  const std::uint64_t smap = has_bit(extended, 20) ? 1 << 21 : 0;
  write_control<4>(read_control<4>() | vector_registers | xsave | smep | smap);
  if (saves_by_xsave) {
    asm volatile("xsetbv" : : "c"(0), "a"(processor::cpuid(0xD).eax & up_to_avx512), "d"(0));
  }
}

}  // namespace

void build_descriptor_tables() {
  for (std::size_t vector = 0; vector < gates.size(); ++vector) {
    const auto name = static_cast<Vector>(vector);
    const std::uint64_t entry = address_of(entry_for(name));
    const std::uint64_t kind = name == Vector::call ? 0xEE : 0x8E;  // Interrupt gates, with DPL 3 or DPL 0.
    const std::uint64_t stack = name == Vector::double_fault ? 1 : 0;
    gates[vector].low = (entry & 0xFFFF) | kernel_code << 16 | stack << 32 | kind << 40 | entry >> 16 << 48;
  }
  load_tables();
}

void set_up_this_cpu(std::uint32_t cpu) {
  load_tables();
  load_task(cpu);
  enable_features();
}

bool has_xsave() { return saves_by_xsave; }

void open_granted_ports(bool opens) {
  tasks.states[this_cpu()].port_map_offset = opens ? port_map_offset(this_cpu()) : no_ports;
}

void grant_ports(std::uint16_t first, std::uint32_t count) {
  for (std::uint32_t port = first; port < first + count; ++port) {
    tasks.closed_ports[port / 8] &= static_cast<std::uint8_t>(~(1U << port % 8));
  }
}

void await_interrupt() { asm volatile("sti; hlt; cli" : : : "memory"); }

void halt() {
  for (;;) {
    asm volatile("cli; hlt");
  }
}

void restart() {
  processor::write_port<std::uint8_t>(0xCF9, 0x06);  // The chipset's reset.
  processor::write_port<std::uint8_t>(0x64, 0xFE);   // The keyboard controller's.
  const TablePointer no_gates{};
  asm volatile("lidt %0; ud2" : : "m"(no_gates));  // A triple fault resets any machine.
  halt();
}

}  // namespace ternmq::kernel::arch
