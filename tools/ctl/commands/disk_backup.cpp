#include "ctl/commands/disk_backup.hpp"

#include <filesystem>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "ctl/commands/disk_commands.hpp"
#include "ctl/commands/live_commands.hpp"
#include "storage/database/backup_stream.hpp"

namespace ternmq::ctl {
namespace {

using namespace storage;

void check_backup_pages(const StoreLocation& copy) {
  const Backup backup = must(find_backups(copy.volume()), copy.path).at(0);
  must(copy_pages({copy.volume(), backup.file}, nullptr, {0, backup.head.pages}), copy.path + " is damaged");
}

void fetch_from_stopped_store(const DiskCommand& command, const TakeChunk& take) {
  StoreLocation place(command.place, host::Use::read, must(host::read_key_file(command.key_file), ""));
  for (std::uint64_t id = 0;;) {
    const StoreReply reply = place.ask(query::Backup{id});
    if (reply.failed) {
      throw std::runtime_error(
          fmt::format("{}: it cannot be copied; {}", place.path,
                      reply.records.empty() ? "ternmq-ctl disk check says more" : to_text(reply.records.bytes())));
    }
    if (take(reply.records.bytes())) {
      return;
    }
    id = reply.next;
  }
}

template <typename Opened>
bool is_in_use(const Outcome<Opened>& opened) {
  return !opened && opened.error().cause == Fault::Cause::in_use;
}

void receive_and_verify(const std::string& copy, const std::optional<DiskKey>& key,
                        const std::function<void(const TakeChunk&)>& fetch) {
  auto volume = must(host::open_data_directory(copy, host::Use::create), copy);
  BackupReceiver receiver(*volume);
  bool is_whole = false;
  fetch([&](Bytes chunk) { return is_whole = must(receiver.add(chunk), copy); });
  if (!is_whole) {
    throw std::runtime_error("the backup is incomplete; try again");
  }
  const std::uint64_t damaged_bytes = receiver.damaged_bytes();
  if (damaged_bytes != 0) {
    fmt::print(stderr, "{} of the telemetry log are damaged, and the copy lacks them\n", to_size_text(damaged_bytes));
  }
  if (!key && is_encrypted(*volume)) {
    fmt::print("wrote {}, encrypted; all of it arrived, and ternmq-ctl disk check --key reads it\n", copy);
    return;
  }
  volume.reset();
  StoreLocation place(copy, host::Use::read, key);
  if (!place.is_backup()) {
    throw std::runtime_error(copy + ": the received data is not a backup");
  }
  if (damaged_bytes != 0) {
    check_backup_pages(place);
  } else {
    verify_backup(place);
  }
  fmt::print("wrote {}, with the state and the telemetry as of {}, and verified it\n", copy,
             to_iso_time(must(find_backups(place.volume()), copy).at(0).head.made_at));
}

}  // namespace

void verify_backup(StoreLocation& copy) {
  check_backup_pages(copy);
  if (copy.engine().check_everything() != 0) {
    throw std::runtime_error(copy.path + " is damaged");
  }
}

void write_backup(const std::string& copy, const std::string& key_file,
                  const std::function<void(const TakeChunk&)>& fetch) {
  require_new(copy);
  const auto key = must(host::read_key_file(key_file), "");
  try {
    receive_and_verify(copy, key, fetch);
  } catch (...) {
    std::filesystem::remove_all(copy);
    throw;
  }
}

void fetch_from_console(Console& console, const Reply& begun, const TakeChunk& take) {
  for (bool is_whole = false; !is_whole;) {
    const auto chunk = decode_base64(console.ask("backup", {begun["ticket"].text})["chunk"].text);
    is_whole = take(chunk.value_or(std::vector<std::uint8_t>{}));
  }
}

void run(const BackupCommand& command) {
  write_backup(command.copy, command.disk_key_file, [&](const TakeChunk& take) {
    Console console(command.broker);
    fetch_from_console(console, console.ask("backup"), take);
  });
}

void back_up_disk(const DiskCommand& command) {
  write_backup(command.other, command.key_file, [&](const TakeChunk& take) {
    if (is_in_use(host::open_image(command.place, host::Use::read))) {
      throw std::runtime_error(command.place +
                               ": a virtual machine is using it; ternmq-ctl manage backup asks its broker for a copy");
    }
    if (is_in_use(host::open_data_directory(command.place, host::Use::read))) {
      must(host::read_backup_pipe(command.place, take), command.place);
    } else {
      fetch_from_stopped_store(command, take);
    }
  });
}

}  // namespace ternmq::ctl
