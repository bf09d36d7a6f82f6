#include "daemon/os/sandbox.hpp"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <memory>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {
namespace {

// By name, since architectures differ in which they have.
constexpr std::string_view needed_calls =
    // Memory, threads, time and signals.
    "brk madvise mmap mprotect mremap munmap mlock mlock2 munlock membarrier futex rseq set_robust_list "
    "set_tid_address sched_getaffinity sched_yield getcpu clock_getres clock_gettime clock_nanosleep gettimeofday "
    "nanosleep time restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn rt_sigtimedwait sigaltstack tgkill "
    "exit exit_group getrandom getpid getppid gettid getuid geteuid getgid getegid uname sysinfo "
    // Sockets.
    "accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmsg sendmmsg sendmsg sendto "
    "setsockopt shutdown socketpair epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 poll ppoll "
    "timerfd_create timerfd_settime io_uring_enter io_uring_register "
    // Files.
    "access chmod close close_range dup dup2 dup3 faccessat faccessat2 fallocate fchmod fchmodat fcntl fdatasync flock "
    "fadvise64 fstat fstatfs fsync ftruncate getcwd getdents64 lseek lstat mkdir mkdirat newfstatat open openat "
    "pread64 preadv pwrite64 pwritev read readlink readlinkat readv rename renameat renameat2 stat statfs statx "
    "sync_file_range umask unlink unlinkat write writev "
    // The storage worker.
    "arch_prctl execve kill memfd_create prlimit64 seccomp wait4";
constexpr std::string_view calls_for_restart = "io_uring_setup capget capset";
constexpr std::string_view calls_for_sanitizers = "getdents personality pipe2 ptrace";
constexpr bool is_sanitized = TERNMQ_IS_SANITIZED;

constexpr scmp_datum_t new_namespaces =
    CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWUTS;
// An invalid prctl option, used to detect our own filter: only the filter answers it with EALREADY.
constexpr int is_filtered_request = 0x7465'726E;

}  // namespace

void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  if (geteuid() == 0 && syscall(SYS_capget, &header, sets.data()) == 0) {
    const std::uint32_t kept =
        sets[0].permitted & (1U << CAP_DAC_OVERRIDE | 1U << CAP_NET_BIND_SERVICE | 1U << CAP_IPC_LOCK);
    sets = {{{.effective = kept, .permitted = kept}, {}}};
    syscall(SYS_capset, &header, sets.data());
  }
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);  // Or root would get them back by running a program.
}

std::expected<void, std::string> forbid_unneeded_calls(bool restarts_itself) {
  // Do not install it twice: a filter survives exec, and the kernel limits how many can be stacked.
  if (prctl(is_filtered_request, 0, 0, 0, 0) != 0 && errno == EALREADY) {
    return {};
  }
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release);
  int error = filter == nullptr ? -ENOMEM : seccomp_attr_set(filter.get(), SCMP_FLTATR_API_SYSRAWRC, 1);
  // Apply it to all threads, since the log's are already running.
  error = error != 0 ? error : seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1);
  const auto add = [&](std::uint32_t action, int call, std::initializer_list<scmp_arg_cmp> only_if = {}) {
    if (error == 0 && call >= 0) {
      error =
          seccomp_rule_add_array(filter.get(), action, call, static_cast<unsigned>(only_if.size()), only_if.begin());
    }
  };
  const auto allow_with = [&](int call, unsigned argument, std::initializer_list<scmp_datum_t> values) {
    for (const scmp_datum_t value : values) {
      add(SCMP_ACT_ALLOW, call, {{argument, SCMP_CMP_EQ, value}});
    }
  };
  const std::string names = fmt::format("{} {} {}", needed_calls, restarts_itself ? calls_for_restart : "",
                                        is_sanitized ? calls_for_sanitizers : "");
  for (const std::string_view name : split(names, ' ')) {
    add(SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(std::string(name).c_str()));
  }
  // A filter cannot read clone3's flags, so the C library must fall back to this.
  add(SCMP_ACT_ALLOW, SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, new_namespaces, 0}});
  allow_with(SCMP_SYS(socket), 0, {AF_UNIX, AF_INET, AF_INET6});
  allow_with(SCMP_SYS(ioctl), 1, {FIONBIO, FIONREAD, TCGETS});
  allow_with(SCMP_SYS(prctl), 0, {PR_SET_NAME, PR_SET_NO_NEW_PRIVS, PR_SET_TIMERSLACK});
  if (is_sanitized) {
    // The leak check traces its own process, which a change of user has made untraceable.
    allow_with(SCMP_SYS(prctl), 0, {PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_SET_PTRACER});
  }
  add(SCMP_ACT_ERRNO(EALREADY), SCMP_SYS(prctl), {{0, SCMP_CMP_EQ, is_filtered_request}});
  error = error != 0 ? error : seccomp_load(filter.get());
  return error == 0 ? std::expected<void, std::string>{} : std::unexpected(error_text(-error));
}

}  // namespace ternmq::host
