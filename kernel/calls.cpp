#include "calls.hpp"

#include <algorithm>
#include <bitset>
#include <mutex>

#include "console.hpp"
#include "fatal.hpp"
#include "line.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "programs.hpp"
#include "scheduler.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::kernel {
namespace {

using abi::Call;
using abi::Program;

constexpr std::uint64_t device_bytes_max = 256 << 20;
constexpr std::uint64_t physical_address_limit = std::uint64_t{1} << 52;
constexpr std::uint64_t port_count = 0x10000;

// Held by the calls that change an address space.
SpinLock layout_lock;
std::bitset<0x10000> admitted_devices;

void require(bool holds, std::string_view otherwise) {
  if (!holds) {
    programs::fault(Line() << programs::name(scheduler::running_program()) << " " << otherwise);
  }
}

std::uint64_t physical_of(std::uintptr_t address) {
  const auto physical = programs::space(scheduler::running_program()).physical_of(address);
  require(physical.has_value(), "passed an address outside its own memory");
  return *physical;
}

// The kernel never dereferences a program's pointer. It looks the pages up, and reads them through its own mapping.
template <typename Use>
auto with_text(std::uintptr_t address, std::uint64_t bytes, Use use) {
  require(bytes <= abi::text_bytes_max, "passed too long a text");
  std::array<char, abi::text_bytes_max> text;
  for (std::uint64_t done = 0; done < bytes;) {
    const std::uint64_t piece = std::min(bytes - done, abi::page_bytes - (address + done) % abi::page_bytes);
    __builtin_memcpy(text.data() + done, processor::at_address<char>(physical_of(address + done)), piece);
    done += piece;
  }
  return use(std::string_view(text.data(), bytes));
}

// Makes pages read-only. It needs no lock: the program has one thread, so nothing else changes its address space.
void seal(std::uintptr_t address, std::uint64_t bytes) {
  const Program program = scheduler::running_program();
  require(programs::thread_count(program) == 1, "sealed memory that another CPU may have cached");
  require((address | bytes) % abi::page_bytes == 0, "sealed part of a page");
  const Range file = programs::file_area(program);
  require(address >= file.begin && address < file.end && bytes <= file.end - address,
          "sealed memory outside its ELF file");
  for (std::uint64_t done = 0; done < bytes; done += abi::page_bytes) {
    programs::space(program).map(address + done, physical_of(address + done), abi::page_bytes, arch::Access::read);
  }
  programs::space(program).enter();
}

void share_memory(std::uintptr_t address, std::uint64_t bytes) {
  require((address | bytes) % abi::page_bytes == 0, "shared part of a page");
  for (std::uint64_t done = 0; done < bytes && platform.machine.confines_devices; done += abi::page_bytes) {
    arch::share_page(physical_of(address + done));
  }
  arch::finish_sharing();
}

void start_worker(abi::Region heap) {
  require(programs::thread_count(Program::worker) != 0, "started a worker, but the image has none");
  require(
      (heap.address | heap.bytes) % abi::page_bytes == 0 && heap.bytes != 0 && heap.bytes <= abi::worker_heap_bytes_max,
      "gave the worker an invalid heap");
  for (std::uint64_t done = 0; done < heap.bytes && platform.worker_starts == 0;) {
    physical_of(heap.address + done);
    done += programs::space(Program::broker).rest_of_page(heap.address + done);
  }
  programs::start_worker(heap);
}

std::uintptr_t map_device(std::uint64_t physical, std::uint64_t bytes) {
  const Range range{physical, physical + bytes};
  const bool is_device = physical < physical_address_limit && bytes <= device_bytes_max && !memory::overlaps_ram(range);
  return is_device ? programs::map_anywhere(Program::broker, range, arch::Access::device) : 0;
}

std::uint64_t serve_broker(Call call, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  require(scheduler::running_program() == Program::broker, "made a system call that only the broker may make");
  const std::scoped_lock guard(layout_lock);
  switch (const auto number = static_cast<std::uint32_t>(first); call) {
    case Call::start_thread:
      require(first < platform.cpu_count && !scheduler::has_thread(Program::broker, number),
              "started a thread on a missing or occupied CPU");
      physical_of(second);
      programs::start_thread(Program::broker, number, second, third);
      break;
    case Call::map_device:
      return map_device(first, second);
    case Call::grant_ports:
      require(first < port_count && second <= port_count - first, "asked for I/O ports that do not exist");
      arch::grant_ports(static_cast<std::uint16_t>(first), static_cast<std::uint32_t>(second));
      break;
    case Call::admit_device:
      require(first < admitted_devices.size(), "admitted a PCI device that cannot exist");
      if (!admitted_devices[first]) {
        admitted_devices[first] = true;
        arch::admit_device(static_cast<std::uint16_t>(first));
      }
      break;
    case Call::share_memory:
      share_memory(first, second);
      break;
    case Call::route_line:
      arch::route_line(number);
      break;
    case Call::read_key:
      return static_cast<std::uint8_t>(arch::read_key());
    case Call::start_worker:
      start_worker({first, second});
      break;
    case Call::power_off:
      arch::power_off();
    case Call::restart:
      arch::restart();
    case Call::refresh_wall_clock:
      arch::refresh_wall_clock();
      break;
    default:
      mark_serving();
  }
  return 0;
}

}  // namespace

std::uint64_t serve_call(std::uint64_t number, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  require(number <= static_cast<std::uint64_t>(Call::mark_serving), "made a system call that does not exist");
  switch (const auto call = static_cast<Call>(number)) {
    case Call::sleep:
      scheduler::sleep_until(first);
      return 0;
    case Call::wake:
      require(first < abi::program_count && second < platform.cpu_count, "woke a thread that cannot exist");
      scheduler::wake(static_cast<Program>(first), static_cast<std::uint32_t>(second));
      return 0;
    case Call::pause:
      for (int count = 0; count < 256; ++count) {
        processor::relax();
      }
      return 0;
    case Call::write:
      return with_text(first, second, [&](std::string_view text) {
        return console::write_line(text, {}, static_cast<abi::Outlet>(third)) ? 0U : 1U;
      });
    case Call::fail:
      with_text(first, second,
                third != 0 && scheduler::running_program() == Program::broker ? refuse : programs::fault);
      return 0;
    case Call::seal:
      seal(first, second);
      return 0;
    default:
      return serve_broker(call, first, second, third);
  }
}

}  // namespace ternmq::kernel
