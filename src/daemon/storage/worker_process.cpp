#include "daemon/storage/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <vector>

#include "daemon/storage/data_directory.hpp"

namespace ternmq::host {
namespace {

using storage::window_bytes;

constexpr std::string_view worker_name = "ternmq-worker";
constexpr int socket_number = 3;
constexpr int window_number = 4;

MutableBytes map_window(int descriptor) {
  void* const start = mmap(nullptr, window_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return start != MAP_FAILED ? MutableBytes{static_cast<std::uint8_t*>(start), window_bytes} : MutableBytes{};
}

class ToBroker final : public storage::BrokerLink {
 public:
  MutableBytes window() override { return window_; }
  bool exchange() override {
    char turn = 0;
    return ::write(socket_number, &turn, 1) == 1 && ::read(socket_number, &turn, 1) == 1;
  }

 private:
  MutableBytes window_ = map_window(window_number);
};

// The environment can hold secrets, so the worker gets only what the dynamic linker may need.
std::vector<char*> bare_environment() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("LD_LIBRARY_PATH=")) {
      kept.push_back(*variable);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

}  // namespace

bool enter_sandbox(int socket) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  int error = filter == nullptr ? 1 : 0;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> only_if = {}) {
    error = error != 0 ? error
                       : seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call,
                                                static_cast<unsigned>(only_if.size()), only_if.begin());
  };
  for (const int call : {SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
                         SCMP_SYS(restart_syscall), SCMP_SYS(exit_group)}) {
    allow(call);
  }
  for (const int call : {SCMP_SYS(read), SCMP_SYS(write)}) {
    allow(call, {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(socket)}});
  }
  allow(SCMP_SYS(mmap), {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}, {3, SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS, MAP_ANONYMOUS}});
  return error == 0 && seccomp_load(filter.get()) == 0;
}

void become_worker_if_asked(std::span<char*> arguments) {
  if (arguments.empty() || arguments.front() != worker_name) {
    return;
  }
  prctl(PR_SET_NAME, worker_name.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): it is a literal.
  ToBroker link;
  ::close(window_number);
  if (!link.window().empty() && enter_sandbox(socket_number) && link.exchange()) {
    storage::run_worker(link);
  }
  _exit(0);
}

storage::Outcome<> WorkerProcess::restart() {
  stop();
  // Sealed, or the worker could shrink it under the broker's mapping.
  const Descriptor memory(memfd_create("window", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  std::array<int, 2> ends{-1, -1};
  if (memory && ftruncate(memory.get(), window_bytes) == 0 && fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
    window_ = map_window(memory.get());
  }
  if (window_.empty() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return system_fault("cannot start the database worker", errno);
  }
  socket_ = Descriptor(ends[0]);
  {
    // Duplicate both above their target descriptor numbers, so that neither dup2 overwrites the other.
    const Descriptor first(ends[1]);
    const Descriptor its_socket(fcntl(first.get(), F_DUPFD_CLOEXEC, window_number + 1));
    const Descriptor its_memory(fcntl(memory.get(), F_DUPFD_CLOEXEC, window_number + 1));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, its_socket.get(), socket_number);
    posix_spawn_file_actions_adddup2(&actions, its_memory.get(), window_number);
    posix_spawn_file_actions_addclosefrom_np(&actions, window_number + 1);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      posix_spawn_file_actions_addclose(&actions, stream);
    }
    std::string name(worker_name);
    const std::array<char*, 2> arguments{name.data()};
    const int error =
        posix_spawn(&process_, "/proc/self/exe", &actions, nullptr, arguments.data(), bare_environment().data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      process_ = 0;
      return system_fault("cannot start the database worker from /proc/self/exe", error);
    }
  }
  if (await_byte(std::chrono::seconds{30}) != Turn::returned) {
    return storage::fail("the database worker did not start; it needs seccomp", storage::Fault::Cause::worker);
  }
  return {};
}

void WorkerProcess::stop() {
  if (process_ != 0) {
    ::kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), nullptr, 0);
  }
  if (!window_.empty()) {
    munmap(std::exchange(window_, {}).data(), window_bytes);
  }
  socket_ = Descriptor();
}

storage::WorkerLink::Turn WorkerProcess::exchange(Duration limit) {
  const char turn = 0;
  return ::send(socket_.get(), &turn, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ? await_byte(limit) : Turn::crashed;
}

storage::WorkerLink::Turn WorkerProcess::await_byte(Duration limit) {
  pollfd wanted{socket_.get(), POLLIN, 0};
  int ready = 0;
  while ((ready = poll(&wanted, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()))) <
             0 &&
         errno == EINTR) {
  }
  if (ready == 0) {
    return Turn::timed_out;
  }
  char turn = 0;
  return ::recv(socket_.get(), &turn, 1, MSG_DONTWAIT) == 1 ? Turn::returned : Turn::crashed;
}

}  // namespace ternmq::host
