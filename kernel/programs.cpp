#include "programs.hpp"

#include <elf.h>

#include <span>

#include "console.hpp"
#include "fatal.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "random.hpp"
#include "scheduler.hpp"
#include "traps.hpp"

// The ELF files inside the image, each on a page boundary. A missing worker is null.
extern "C" const std::array<const Elf64_Ehdr*, ternmq::abi::program_count> program_files;

namespace ternmq::kernel::programs {
namespace {

using abi::Program;
using arch::Access;
using processor::address_of;
using processor::at_address;

constexpr std::uint64_t stack_bytes = 256 << 10;
constexpr std::uintptr_t lowest_address = std::uintptr_t{1} << 40;
constexpr std::uintptr_t highest_region = std::uintptr_t{126} << 40;
constexpr std::uint64_t file_spread = std::uint64_t{1} << 46;
constexpr std::uint64_t file_bytes_max = 1 << 30;
constexpr std::uint64_t gap_spread = std::uint64_t{1} << 36;

struct Loaded {
  arch::AddressSpace space;
  std::uintptr_t load_address = 0;
  std::uintptr_t next_address = 0;
  std::uint32_t thread_count = 0;
  abi::Start* start = nullptr;
  std::uint64_t data_copy = 0;  // Only the worker has one.
  struct {
    std::uintptr_t function;
    std::uint64_t argument;
    std::uintptr_t stack_top;
    std::uintptr_t header;
  } last{};  // The thread that was made last.

  // Picks a random address for the next region. The unmapped gap before it acts as a guard.
  std::uintptr_t next_region(std::uint64_t alignment = abi::page_bytes) {
    next_address = memory::round_up(next_address + arch::large_page_bytes + draw_random() % gap_spread, alignment);
    if (next_address > highest_region) {
      fatal("a program has mapped too many regions");
    }
    return next_address;
  }

  void append(Range physical, Access access) {
    space.map(next_address, physical.begin, physical.bytes(), access);
    next_address += physical.bytes();
  }
};

constinit std::array<Loaded, abi::program_count> all;

Loaded& loaded(Program program) { return all[static_cast<std::size_t>(program)]; }

arch::NewThread new_thread(Program program) {
  const auto [function, argument, stack_top, header] = loaded(program).last;
  return {program, space(program), function, argument, stack_top, header};
}

// Segments are mapped in place from the image. Only the worker's data is copied, because the worker can be restarted.
// The linker script puts .bss in the file.
void map_segments(Program program, const Elf64_Ehdr& file) {
  for (const Elf64_Phdr& segment : std::span(at_address<Elf64_Phdr>(address_of(&file) + file.e_phoff), file.e_phnum)) {
    if (segment.p_type != PT_LOAD) {
      continue;
    }
    const bool is_code = (segment.p_flags & PF_X) != 0;
    const bool is_writable = (segment.p_flags & PF_W) != 0;
    if ((is_code && is_writable) || segment.p_filesz != segment.p_memsz ||
        (segment.p_offset | segment.p_vaddr | segment.p_memsz) % abi::page_bytes != 0) {
      fatal("a program in this image was not linked for it");
    }
    const Access data_access = is_writable ? Access::write : Access::read;
    std::uint64_t physical = address_of(&file) + segment.p_offset;
    if (std::uint64_t& copy = loaded(program).data_copy; is_writable && program == Program::worker) {
      copy = copy != 0 ? copy : memory::take(segment.p_memsz);
      __builtin_memcpy(at_address<void>(copy), at_address<void>(physical), segment.p_memsz);
      physical = copy;
    }
    space(program).map(loaded(program).load_address + segment.p_vaddr, physical, segment.p_memsz,
                       is_code ? Access::execute : data_access);
  }
}

// Returns the header through the kernel's own mapping. The canary's zero byte stops a string overrun.
const abi::ThreadHeader& write_header(Program program, std::uintptr_t header, std::uint32_t cpu) {
  return *at_address<abi::ThreadHeader>(space(program).physical_of(header).value_or(0)) = {
             .self = at_address<abi::ThreadHeader>(header), .cpu = cpu, .stack_canary = draw_random() << 8};
}

Range take_range(std::uint64_t bytes, std::uint64_t (*take)(std::uint64_t) = memory::take) {
  const std::uint64_t begin = take(bytes);
  return {begin, begin + memory::round_up(bytes)};
}

abi::Region map_region(Program program, Range physical, Access access) {
  return {physical.bytes() == 0 ? 0 : map_anywhere(program, physical, access), physical.bytes()};
}

// Gives the broker its heap, large pages first. Some memory is kept for threads, and for the page tables of the heap
// and the devices.
void give_remaining_memory(Loaded& broker, abi::Start& start) {
  const std::uint64_t kept =
      platform.cpu_count * (stack_bytes + (64 << 10)) + (768 << 10) + (memory::free_bytes() >> 17);
  start.heap.address = broker.next_region(arch::large_page_bytes);
  for (const std::uint64_t unit : {arch::large_page_bytes, std::uint64_t{abi::page_bytes}}) {
    while (memory::free_bytes() > kept) {
      const Range piece = memory::take_longest(unit, memory::free_bytes() - kept);
      if (piece.bytes() == 0) {
        break;
      }
      if (start.heap.bytes == 0) {
        start.heap_physical = piece.begin;
        start.contiguous_bytes = piece.bytes();
      }
      broker.append(piece, Access::heap);
      start.heap.bytes += piece.bytes();
    }
  }
}

void load(Program program, const Elf64_Ehdr& file, Range window, const BootInfo& facts) {
  loaded(program).space = arch::AddressSpace::for_program();
  loaded(program).load_address = memory::round_down(lowest_address + draw_random() % file_spread);
  loaded(program).next_address = file_area(program).end;
  map_segments(program, file);
  const Range start_page = take_range(sizeof(abi::Start), memory::take_cleared);
  abi::Start& start = *at_address<abi::Start>(start_page.begin);
  start.platform = at_address<abi::Platform>(
      map_anywhere(program, {address_of(&platform), address_of(&platform + 1)}, Access::read));
  start.window = map_region(program, window, Access::write);
  start.command_line = facts.command_line;
  start.random = draw_random();
  const std::uintptr_t start_address = map_anywhere(program, start_page, Access::read);
  if (program == Program::broker) {
    for (std::size_t i = 0; i < abi::module_count; ++i) {
      start.modules[i] = map_region(program, facts.modules[i], Access::read);
    }
    give_remaining_memory(loaded(program), start);
  }
  loaded(program).start = &start;
  start_thread(program, program == Program::broker ? 0 : platform.worker_cpu(), file_area(program).begin + file.e_entry,
               start_address);
}

}  // namespace

void start(const BootInfo& facts) {
  const auto [broker, worker] = program_files;
  Range window;
  if (worker != nullptr) {
    window = take_range(abi::window_bytes, memory::take_cleared);
    load(Program::worker, *worker, window, facts);
  }
  load(Program::broker, *broker, window, facts);
}

std::string_view name(Program program) { return program == Program::broker ? "the broker" : "the worker"; }
arch::AddressSpace& space(Program program) { return loaded(program).space; }
Range file_area(Program program) {
  return {loaded(program).load_address, loaded(program).load_address + file_bytes_max};
}
std::uint32_t thread_count(Program program) { return loaded(program).thread_count; }

void start_thread(Program program, std::uint32_t cpu, std::uintptr_t function, std::uint64_t argument) {
  const Range header_page = take_range(abi::page_bytes, memory::take_cleared);
  const std::uintptr_t header = map_anywhere(program, header_page, Access::write);
  const abi::ThreadHeader& written = write_header(program, header, cpu);

  // In pieces, since the heap may have left no long run.
  const std::uintptr_t stack = loaded(program).next_region();
  while (loaded(program).next_address < stack + stack_bytes) {
    loaded(program).append(memory::take_some(stack + stack_bytes - loaded(program).next_address), Access::write);
  }
  ++loaded(program).thread_count;
  loaded(program).last = {function, argument, stack + stack_bytes, header};
  scheduler::add_thread(program, cpu, arch::make_context(new_thread(program)), written);
}

void start_worker(abi::Region heap) {
  Loaded& worker = loaded(Program::worker);
  if (worker.start->heap.bytes == 0) {
    // Keep the same offset within a large page, so that the worker's mapping can use large pages too.
    worker.next_address = worker.next_region(arch::large_page_bytes) + heap.address % arch::large_page_bytes;
    worker.start->heap = {worker.next_address, heap.bytes};
    const arch::AddressSpace& broker_space = space(Program::broker);
    for (std::uint64_t done = 0, bytes = 0; done < heap.bytes; done += bytes) {
      const std::uint64_t physical = broker_space.physical_of(heap.address + done).value_or(0);
      bytes = std::min(broker_space.rest_of_page(heap.address + done), heap.bytes - done);
      worker.append({physical, physical + bytes}, Access::heap);
    }
  }
  scheduler::restart_worker();
}

void reset_worker(arch::Context& context, arch::Frame* frame) {
  map_segments(Program::worker, *program_files[1]);
  write_header(Program::worker, loaded(Program::worker).last.header, platform.worker_cpu());
  arch::reset_thread(context, frame, new_thread(Program::worker));
}

void fault(std::string_view cause) {
  if (scheduler::running_program() == Program::broker) {
    fatal(cause);
  }
  console::write_line("The worker was stopped: ", cause);
  scheduler::stop_worker();
  traps::leave();
}

std::uintptr_t map_anywhere(Program program, Range physical, Access access) {
  const bool may_be_large = physical.begin % arch::large_page_bytes == 0 && physical.bytes() >= arch::large_page_bytes;
  const std::uintptr_t address = loaded(program).next_region(may_be_large ? arch::large_page_bytes : abi::page_bytes);
  loaded(program).append({memory::round_down(physical.begin), memory::round_up(physical.end)}, access);
  return address + physical.begin % abi::page_bytes;
}

}  // namespace ternmq::kernel::programs
