// The interface between the kernel and its ring-3 programs. They are linked into one image, so it has no version.
#pragma once
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ternmq::abi {

inline constexpr std::size_t page_bytes = 4096;
inline constexpr std::uint32_t cpus_max = 64;
inline constexpr std::size_t text_bytes_max = 2048;
inline constexpr std::uint64_t sleep_ns_max = 10'000'000'000;
inline constexpr std::uint64_t no_deadline = INT64_MAX;
inline constexpr std::size_t window_bytes = (1 << 20) + page_bytes;
inline constexpr std::size_t worker_heap_bytes_max = std::size_t{1} << 30;

// The broker owns the devices and the configuration. The worker sees only its own memory and the shared window.
enum class Program : std::uint8_t { broker, worker };
inline constexpr std::size_t program_count = 2;

// The files that the boot loader passes, in order. The last two are for the installer.
enum class Module : std::uint8_t { configuration, disk_key, kernel, loader };
inline constexpr std::size_t module_count = 4;

// The system calls. An invalid one is a fault: the broker's stops the machine, and the worker's only the worker.
enum class Call : std::uint8_t {
  // (deadline_ns, nanoseconds until then, at most sleep_ns_max): returns at the deadline, after a wake, or spuriously.
  // A wake that came since the last sleep ends it at once.
  sleep,
  wake,   // (program, cpu)
  pause,  // (): spins in ring 0, where the host can detect that this CPU waits for another.
  write,  // (text, bytes, outlet): returns 1 if a stuck serial port lost some of the text.
  fail,   // (text, bytes, is_refusal): reports a fault, and does not return.
  seal,   // (address, bytes): makes pages read-only, before the program's second thread starts.
  // The rest is for the broker alone.
  start_thread,  // (cpu, function, argument)
  map_device,    // (physical, bytes): returns the address, or 0 if the range cannot be device memory.
  grant_ports,   // (first, count)
  // (bus, device and function): lets a PCI function send MSIs, and access the shared memory by DMA.
  admit_device,
  share_memory,  // (address, bytes): opens whole pages to DMA. Without an IOMMU, all memory is open.
  route_line,    // (number): a rising edge of this interrupt line wakes the broker on the first CPU.
  read_key,      // (): returns a letter that was typed, or 0.
  // (address, bytes): starts the worker afresh, whatever it is doing. The first call gives it these pages as its heap.
  start_worker,
  power_off,
  restart,
  refresh_wall_clock,
  mark_serving,  // From now on a fatal error ends in a restart.
};

// Where text is written. All but `serial_unended` add a newline.
enum class Outlet : std::uint8_t { serial, screen, serial_and_screen, serial_unended };

// Turns the CPU's counter into nanoseconds. The layout is KVM's, which keeps it right through a live migration.
struct ClockScale {
  std::uint32_t version;  // Odd while it changes.
  std::uint32_t unused;
  std::uint64_t base_ticks;
  std::uint64_t base_ns;
  std::uint32_t multiplier;
  std::int8_t shift;
};

struct alignas(64) Cpu {
  ClockScale clock;
  // The MSI that wakes the broker's thread on this CPU. The address is 0 if this CPU cannot receive MSIs.
  std::uint64_t msi_address;
  std::uint32_t msi_data;
};

// A virtio-mmio device.
struct MappedDevice {
  std::uint64_t physical;
  std::uint32_t line;
};

struct Buses {
  // The address of the PCI configuration space (ECAM), with 1 MiB for each bus. If it is 0, I/O ports are used instead.
  std::uint64_t pci_physical;
  std::uint32_t pci_bus_count;
  std::uint32_t pci_free_memory;  // Address space for BARs that the firmware has not assigned.
  std::array<MappedDevice, 32> mapped;
  std::uint32_t mapped_count;
};

// What only the kernel can find out.
struct Machine {
  std::uint64_t ram_bytes;
  std::uint64_t capabilities;  // For aarch64, where programs cannot query the CPU: see its processor.hpp.
  std::uint32_t cpu_model;     // Likewise.
  bool has_uefi;
  bool has_host_clock;
  bool confines_devices;
};

// Both programs can read this.
struct alignas(page_bytes) Platform {
  std::array<Cpu, cpus_max> cpus;
  std::uint32_t cpu_count;
  Buses buses;
  Machine machine;
  std::atomic<std::uint64_t> wall_at_zero_ns;
  // The broker's first thread is woken when one of these rises.
  std::atomic<std::uint32_t> worker_starts;
  std::atomic<std::uint32_t> worker_faults;

  // The worker uses the last CPU, because the first shard also serves the NIC and the disk.
  [[nodiscard]] std::uint32_t worker_cpu() const { return cpu_count - 1; }
};

struct Region {
  std::uintptr_t address;
  std::size_t bytes;
};

// The argument of a program's entry point. Its heap is not cleared.
struct Start {
  const Platform* platform;
  Region window;  // Shared by the two programs. Empty if there is no worker.
  Region heap;
  // The heap's first bytes are physically contiguous, so DMA can use them.
  std::size_t contiguous_bytes;
  std::uint64_t heap_physical;
  std::array<Region, module_count> modules;  // Only the broker sees them.
  std::array<char, 512> command_line;
  std::uint64_t random;  // From timing jitter: hard to guess from outside, but not for keys.
};

// Each thread's pointer register points to a zeroed page of its own, which begins with this.
struct ThreadHeader {
  ThreadHeader* self;
  std::uint32_t cpu;
  // The broker faults if its thread runs this long while `turns` stays the same. 0 is no limit.
  std::uint32_t hang_limit_s;
  std::uint64_t turns;
  std::array<std::uint64_t, 2> unused;
  std::uint64_t stack_canary;
};
static_assert(offsetof(ThreadHeader, stack_canary) == 0x28, "where x86-64 code looks for it");

}  // namespace ternmq::abi
