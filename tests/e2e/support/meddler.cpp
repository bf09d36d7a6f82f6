// Preloaded into the daemon. At each new connection it commits, on the shard's thread, the fault that MEDDLE names.
#include <link.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

void tell(const char* deed, long result) {
  std::fprintf(stderr, "%s: %s\n", deed, result < 0 ? strerrorname_np(errno) : "done");
}

void trespass() {
  tell("packet socket", socket(AF_PACKET, SOCK_RAW, 0));
  tell("unshare", syscall(SYS_unshare, 0));
  tell("chdir", chdir("."));
}

// The table of the daemon's own imports lies in its RELRO segment.
int write_to_relro(dl_phdr_info* program, std::size_t /*size*/, void* /*unused*/) {
  for (int index = 0; index < program->dlpi_phnum; ++index) {
    if (const auto& segment = program->dlpi_phdr[index]; segment.p_type == PT_GNU_RELRO) {
      auto* const first =
          reinterpret_cast<volatile char*>(program->dlpi_addr + segment.p_vaddr);  // NOLINT(performance-no-int-to-ptr)
      *first = *first;
    }
  }
  return 1;
}

// Spoils the thread's canary, so that each frame above finds its copy changed, as after an overrun.
void spoil_canary() { asm volatile("notq %%fs:0x28" ::: "memory"); }

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" [[gnu::no_stack_protector]] int getsockopt(
    int socket, int level, int name, void* value,
    socklen_t* size) noexcept {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  const char* const named = secure_getenv("MEDDLE");
  // Once only, so that the daemon can serve after its restart.
  if (name == SO_PEERNAME && named != nullptr && unlink("armed") == 0) {
    const std::string_view fault = named;
    for (volatile const bool spins = fault == "spin"; spins;) {
    }
    if (fault == "block") {
      std::atomic_flag{}.wait(false);
    }
    if (fault == "trespass") {
      trespass();
    } else if (fault == "relro") {
      dl_iterate_phdr(write_to_relro, nullptr);
    } else if (fault == "canary") {
      spoil_canary();
    }
  }
  return static_cast<int>(syscall(SYS_getsockopt, socket, level, name, value, size));
}
