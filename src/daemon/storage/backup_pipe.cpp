#include "daemon/storage/backup_pipe.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <csignal>

#include "daemon/storage/data_directory.hpp"

namespace ternmq::host {
namespace {

constexpr const char* pipe_name = ".backup";
constexpr int pipe_poll_interval_ms = 250;
constexpr int pipe_timeout_ms = 60'000;

// The bytes that follow are a chunk, or the reason for a failure.
struct PipeHead {
  bool failed = false;
  std::uint32_t size = 0;
  static auto fields(auto& it) { return std::tie(it.failed, it.size); }
};

bool becomes_ready(int descriptor, short event, int limit_ms) {
  pollfd wanted{descriptor, event, 0};
  return poll(&wanted, 1, limit_ms) > 0;
}

storage::Outcome<> read_from_pipe(int pipe, MutableBytes out) {
  while (!out.empty()) {
    if (!becomes_ready(pipe, POLLIN, pipe_timeout_ms)) {
      return storage::fail(
          "the process that is using it has sent nothing for a minute; if that is an older ternmq, stop it first");
    }
    const ssize_t size = read(pipe, out.data(), out.size());
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
      return storage::fail("the broker stopped before the backup was complete");
    }
    out = out.subspan(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  }
  return {};
}

// The pipe is given to the owner of the store's files, so that the broker can open it whoever runs the tool.
storage::Outcome<Descriptor> make_pipe(int directory) {
  struct stat place{};
  unlinkat(directory, pipe_name, 0);  // A tool that was killed may have left one.
  if (fstat(directory, &place) != 0 || mkfifoat(directory, pipe_name, 0600) != 0) {
    return system_fault("cannot make the pipe through which its broker sends a backup", errno);
  }
  Descriptor pipe(openat(directory, pipe_name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  struct stat made{};
  if (!pipe || fstat(pipe.get(), &made) != 0 || !S_ISFIFO(made.st_mode)) {
    return system_fault("cannot open the pipe through which its broker sends a backup", errno);
  }
  struct stat envelope{};
  const bool is_known = fstatat(directory, "envelope.00000000", &envelope, AT_SYMLINK_NOFOLLOW) == 0;
  std::ignore = fchown(pipe.get(), is_known ? envelope.st_uid : place.st_uid, static_cast<gid_t>(-1));
  return pipe;
}

}  // namespace

void BackupPipeWriter::start(storage::Engine& engine) {
  if (Descriptor directory(::open(engine.place().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); directory) {
    thread_ = std::jthread([this, &engine, it = std::move(directory)] { run(engine, it.get()); });
  }
}

void BackupPipeWriter::stop() {
  is_stopping_.store(true);
  wake();
  thread_ = {};
}

void BackupPipeWriter::wake() {
  mutex_.lock();  // Prevents a lost wakeup: the thread has either not checked yet, or is already waiting.
  mutex_.unlock();
  signal_.notify_one();
}

void BackupPipeWriter::run(storage::Engine& engine, int directory) {
  pthread_setname_np(pthread_self(), "backup");
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  const auto is_stopping = [this] { return is_stopping_.load(); };
  for (std::unique_lock lock(mutex_);
       !signal_.wait_for(lock, std::chrono::milliseconds{pipe_poll_interval_ms}, is_stopping); lock.lock()) {
    lock.unlock();
    // This fails unless the pipe has a reader.
    const Descriptor pipe(openat(directory, pipe_name, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (struct stat facts{}; pipe && fstat(pipe.get(), &facts) == 0 && S_ISFIFO(facts.st_mode)) {
      unlinkat(directory, pipe_name, 0);
      send(engine, pipe.get());
    }
  }
}

std::unique_ptr<StoreReply> BackupPipeWriter::ask(storage::Engine& engine, query::Backup query) {
  engine.ask_from_outside(query);
  std::unique_ptr<StoreReply> reply;
  std::unique_lock lock(mutex_);
  signal_.wait(
      lock, [&] { return is_stopping_.load() || (reply = engine.take_reply(storage::non_shard_caller)) != nullptr; });
  return reply;
}

bool BackupPipeWriter::write_all(int pipe, Bytes bytes) {
  for (int waited_ms = 0; !bytes.empty() && waited_ms < pipe_timeout_ms && !is_stopping_.load();) {
    const ssize_t size = write(pipe, bytes.data(), bytes.size());
    if (size > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(size));
      waited_ms = 0;
    } else if (errno != EAGAIN) {
      break;
    } else if (!becomes_ready(pipe, POLLOUT, pipe_poll_interval_ms)) {
      waited_ms += pipe_poll_interval_ms;
    }
  }
  return bytes.empty();
}

void BackupPipeWriter::send(storage::Engine& engine, int pipe) {
  for (std::uint64_t id = 0; const auto reply = ask(engine, {id});) {
    id = reply->next;
    const PipeHead head{reply->failed, static_cast<std::uint32_t>(reply->records.size())};
    std::vector<std::uint8_t> head_bytes(fields::size_of(head));
    fields::write(head_bytes.data(), head);
    const bool is_sent = write_all(pipe, head_bytes) && write_all(pipe, reply->records.bytes());
    if (!is_sent && id != 0) {
      std::ignore = ask(engine, {.id = id, .ends = true});
    }
    if (!is_sent || id == 0) {
      return;
    }
  }
}

storage::Outcome<> read_backup_pipe(const std::string& directory,
                                    const std::function<storage::Outcome<bool>(Bytes)>& take) {
  const Descriptor place(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  Descriptor pipe;
  TERNMQ_TRY(storage::take(place ? make_pipe(place.get()) : system_fault("cannot open it", errno), pipe));
  std::vector<std::uint8_t> bytes;
  for (bool is_first = true, is_whole = false; !is_whole; is_first = false) {
    PipeHead head;
    bytes.resize(fields::size_of(head));
    const storage::Outcome<> has_head = read_from_pipe(pipe.get(), bytes);
    if (!has_head && is_first) {
      unlinkat(place.get(), pipe_name, 0);
    }
    TERNMQ_TRY(has_head);
    if (Bytes rest = bytes; !fields::read(rest, head) || head.size > query::Backup::chunk_bytes_max) {
      return storage::fail("its broker sent invalid backup data");
    }
    bytes.resize(head.size);
    TERNMQ_TRY(read_from_pipe(pipe.get(), bytes));
    if (head.failed) {
      return storage::fail(bytes.empty() ? "its storage is faulty; the broker's log says why"
                                         : std::string(to_text(bytes)));
    }
    TERNMQ_TRY(storage::take(take(bytes), is_whole));
  }
  return {};
}

}  // namespace ternmq::host
