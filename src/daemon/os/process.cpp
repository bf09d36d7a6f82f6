#include "daemon/os/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {

Now read_clocks() {
  using namespace std::chrono;
  const auto wall = floor<microseconds>(system_clock::now().time_since_epoch());
  return {RunTime{steady_clock::now().time_since_epoch()}, WallTime{floor<seconds>(wall)},
          static_cast<std::uint32_t>((wall % seconds{1}).count())};
}

std::uint32_t allowed_cpu_count() {
  cpu_set_t allowed;
  // It fails only where there are more CPUs than the set holds.
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? static_cast<std::uint32_t>(CPU_COUNT(&allowed))
                                                              : CPU_SETSIZE;
}

std::uint64_t raise_open_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::uint64_t resident_bytes() {
  const Descriptor file(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  const ssize_t size = ::read(file.get(), text.data(), text.size());
  const auto pages = split({text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))}, ' ');
  return pages.size() < 2 ? 0 : parse_number<std::uint64_t>(pages[1]).value_or(0) * getpagesize();
}

bool has_service_manager() {
  const char* const named = std::getenv("NOTIFY_SOCKET");
  return named != nullptr && *named != '\0';
}

void start_again(char** arguments) {
  constexpr int try_again = 75;
  if (!has_service_manager()) {
    execvp(arguments[0], arguments);
    execv("/proc/self/exe", arguments);
  }
  notify_service_manager("STATUS=restarting");
  _exit(try_again);
}

// The protocol is one datagram, which is not worth a dependency on libsystemd.
bool notify_service_manager(std::string_view state) {
  const char* const named = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = named != nullptr ? named : "";
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof(address.sun_path)) {
    return false;
  }
  std::ranges::copy(path, std::begin(address.sun_path));
  address.sun_path[0] = path.front() == '@' ? '\0' : path.front();
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
                  static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())) >= 0;
}

namespace {

// Null if no change of user is wanted, or the user does not exist.
const passwd* find_user(const config::Config& config, const config::Source& where, config::Report& report) {
  const std::string& name = config.server.user;
  // A mosquitto.conf names its user by default, and the name means nothing unless root starts it.
  if (name.empty() || name == "root" || (geteuid() != 0 && config.dialect == config::Dialect::mosquitto)) {
    return nullptr;
  }
  const passwd* user = getpwnam(name.c_str());
  if (user == nullptr && config.dialect == config::Dialect::mosquitto && name == "mosquitto") {
    user = getpwnam("nobody");
  }
  if (user == nullptr) {
    report.error(where, fmt::format("there is no user {}", quote(name)), "create it, or set user to another");
  }
  return user;
}

// The last part of the path may not exist yet.
std::pair<std::string, std::string> parent_and_name(const std::string& path) {
  const std::filesystem::path whole = path.substr(0, path.find_last_not_of('/') + 1);
  return {whole.has_parent_path() ? whole.parent_path() : ".", whole.filename()};
}

// Root creates it, since the broker's user can seldom write its parent. A failure is reported when storage starts.
void make_data_directory(const std::string& path, uid_t user_id, gid_t group_id) {
  const auto [parent_path, name] = parent_and_name(path);
  const Descriptor parent(::open(parent_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Skip it if the user owns the parent: they could swap the directory before the chown, and can create it anyway.
  if (struct stat facts{}; !parent || fstat(parent.get(), &facts) != 0 || facts.st_uid == user_id ||
                           mkdirat(parent.get(), name.c_str(), 0700) != 0) {
    return;
  }
  const Descriptor made(openat(parent.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!made || fchown(made.get(), user_id, group_id) != 0 || fsync(made.get()) != 0 || fsync(parent.get()) != 0) {
    unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR);
  }
}

}  // namespace

void check_user(const config::Config& config, const config::Source& where, config::Report& report) {
  find_user(config, where, report);
}

bool may_write_directory(const std::string& path) {
  constexpr int wanted = W_OK | X_OK;
  return access(path.c_str(), wanted) == 0 ||
         (errno == ENOENT && access(parent_and_name(path).first.c_str(), wanted) == 0);
}

std::string drop_privileges(const config::Config& config, const config::Source& where, config::Report& report) {
  const passwd* const user = find_user(config, where, report);
  if (user == nullptr || geteuid() != 0) {
    return {};
  }
  const std::string found = user->pw_name;
  const uid_t user_id = user->pw_uid;
  const gid_t group_id = user->pw_gid;
  if (config.dialect == config::Dialect::ternmq && config.storage.enabled && report.errors.empty()) {
    make_data_directory(config.storage.directory, user_id, group_id);
  }
  if (initgroups(found.c_str(), group_id) != 0 || setgid(group_id) != 0 || setuid(user_id) != 0) {
    report.error(where, fmt::format("cannot become the user {}: {}", quote(found), error_text()),
                 "start as that user, or set user to root");
  }
  return found;
}

void write_pid_file(const std::string& path, config::Report& report) {
  const std::string text = fmt::format("{}\n", getpid());
  // O_NOFOLLOW: the broker's user often owns the directory, and must not redirect root's write with a symlink.
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644));
  if (!file || ::write(file.get(), text.data(), text.size()) < 0) {
    report.error({path}, "cannot write the pid file: " + error_text(), "create its directory, or remove pid_file");
  }
}

}  // namespace ternmq::host
