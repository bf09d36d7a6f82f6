#include "calls.hpp"

#include <algorithm>
#include <mutex>

#include "console.hpp"
#include "fatal.hpp"
#include "line.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "platform/baremetal/spin_lock.hpp"
#include "programs.hpp"
#include "scheduler.hpp"

namespace ternmq::nucleus {
namespace {

using abi::Call;
using abi::Program;

constexpr std::uint64_t device_bytes_max = 16 << 20;
constexpr std::uint64_t physical_address_limit = std::uint64_t{1} << 52;
constexpr std::uint64_t port_count = 0x10000;

// Held by the calls that change an address space.
SpinLock layout_lock;

void require(bool holds, std::string_view otherwise) {
  if (!holds) {
    programs::fault(Line() << programs::name(scheduler::running_program()) << " " << otherwise);
  }
}

std::uint64_t physical_of(std::uintptr_t address) {
  const auto physical = programs::space(scheduler::running_program()).physical_of(address);
  require(physical.has_value(), "named memory that is not its own");
  return *physical;
}

// The nucleus never follows a program's pointer: it looks the pages up, and reads them at its own address.
template <typename Use>
void with_text(std::uintptr_t address, std::uint64_t bytes, Use use) {
  require(bytes <= abi::text_bytes_max, "passed too long a text");
  std::array<char, abi::text_bytes_max> text;
  for (std::uint64_t done = 0; done < bytes;) {
    const std::uint64_t piece = std::min(bytes - done, abi::page_bytes - (address + done) % abi::page_bytes);
    __builtin_memcpy(text.data() + done, processor::at_address<char>(physical_of(address + done)), piece);
    done += piece;
  }
  use(std::string_view(text.data(), bytes));
}

// With one thread, nothing else changes this space.
void seal(std::uintptr_t address, std::uint64_t bytes) {
  const Program program = scheduler::running_program();
  require(programs::thread_count(program) == 1, "sealed memory that another CPU may have cached");
  require((address | bytes) % abi::page_bytes == 0, "sealed part of a page");
  const Range file = programs::file_area(program);
  require(address >= file.begin && address < file.end && bytes <= file.end - address, "sealed more than its file");
  for (std::uint64_t done = 0; done < bytes; done += abi::page_bytes) {
    programs::space(program).map(address + done, physical_of(address + done), abi::page_bytes, arch::Access::read);
  }
  programs::space(program).enter();
}

std::uint64_t serve_broker(Call call, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  require(scheduler::running_program() == Program::broker, "made a call that is not open to it");
  const std::scoped_lock guard(layout_lock);
  if (call == Call::start_thread) {
    const auto cpu = static_cast<std::uint32_t>(first);
    require(first < platform.cpu_count && !scheduler::has_thread(Program::broker, cpu), "named no free CPU");
    physical_of(second);
    programs::start_thread(Program::broker, cpu, second, third);
  } else if (call == Call::map_device) {
    const Range range{first, first + second};
    const bool is_device = first < physical_address_limit && second <= device_bytes_max && !memory::overlaps_ram(range);
    return is_device ? programs::map_anywhere(Program::broker, range, arch::Access::device) : 0;
  } else if (call == Call::grant_ports) {
    require(first < port_count && second <= port_count - first, "named ports that do not exist");
    arch::grant_ports(static_cast<std::uint16_t>(first), static_cast<std::uint32_t>(second));
  } else if (call == Call::start_worker) {
    require(programs::thread_count(Program::worker) != 0, "started a worker, but the image has none");
    require((first | second) % abi::page_bytes == 0 && second != 0 && second <= abi::worker_heap_bytes_max,
            "gave the worker no proper heap");
    for (std::uint64_t done = 0; done < second && platform.worker_starts == 0; done += abi::page_bytes) {
      physical_of(first + done);
    }
    programs::start_worker({first, second});
  } else if (call == Call::power_off) {
    arch::power_off();
  } else if (call == Call::restart) {
    arch::restart();
  } else if (call == Call::refresh_wall_clock) {
    arch::refresh_wall_clock();
  } else {
    mark_serving();
  }
  return 0;
}

}  // namespace

std::uint64_t serve_call(std::uint64_t number, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  require(number <= static_cast<std::uint64_t>(Call::mark_serving), "made a call that does not exist");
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
    case Call::write_line:
      with_text(first, second, [&](std::string_view text) { console::write_line(text, {}, third != 0); });
      return 0;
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

}  // namespace ternmq::nucleus
