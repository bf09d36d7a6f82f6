// What the worker's sandbox lets a process do.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/storage/worker_process.hpp"

namespace ternmq::test {
namespace {

// Whether the system call is refused in the sandbox, and works without it.
bool is_forbidden(long (*call)()) {
  std::array<int, 2> statuses{};
  for (const bool is_confined : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      syscall(SYS_exit_group, is_confined && !host::enter_sandbox(100) ? 2 : static_cast<int>(call() < 0));
    }
    waitpid(child, &statuses[is_confined ? 1 : 0], 0);
  }
  return statuses[0] == 0 && WIFEXITED(statuses[1]) && WEXITSTATUS(statuses[1]) == 1;
}

TEST(StorageSandbox, ItForbidsFilesSocketsSignalsOtherDescriptorsAndNewCode) {
  EXPECT_TRUE(is_forbidden([] { return syscall(SYS_openat, AT_FDCWD, "/", O_RDONLY); }));
  EXPECT_TRUE(is_forbidden([] { return syscall(SYS_socket, AF_INET, SOCK_STREAM, 0); }));
  EXPECT_TRUE(is_forbidden([] { return syscall(SYS_kill, 0, 0); }));
  EXPECT_TRUE(is_forbidden([] { return syscall(SYS_write, STDERR_FILENO, "", 0); }));
  EXPECT_TRUE(is_forbidden([] { return syscall(SYS_mmap, 0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }));
  EXPECT_FALSE(is_forbidden([] { return syscall(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }));
}

}  // namespace
}  // namespace ternmq::test
