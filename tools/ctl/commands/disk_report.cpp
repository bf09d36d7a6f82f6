// ternmq-ctl disk inspect and check, which only read.
#include <map>

#include "base/text.hpp"
#include "broker/state/metadata_store.hpp"
#include "ctl/commands/disk_backup.hpp"
#include "ctl/commands/disk_commands.hpp"
#include "ctl/support/store_location.hpp"
#include "storage/database/backups.hpp"
#include "storage/disk/installation.hpp"
#include "storage/transfer.hpp"

namespace ternmq::ctl {
namespace {

using namespace storage;

void print_disk(StoreLocation& place) {
  fmt::print("disk: {}, with sectors of {} bytes; superblock generation {}\n",
             to_size_text(place.device->geometry().bytes), place.layout->sector_bytes(),
             place.disk_volume->generation());
  const auto choice = must(Installation{*place.device, *place.layout}.choice(), place.path);
  if (!choice) {
    fmt::print("system: none is installed\n");
  } else {
    fmt::print("system: {} boots{}{}\n", choice->good, choice->is_signed ? ", and is signed for Secure Boot" : "",
               choice->trial != 0 ? fmt::format("; {} is an update, which the next boot tries", choice->trial) : "");
  }
}

void print_contents(const StoredState& state) {
  using record::Kind;
  std::map<Kind, std::uint64_t> counts;
  for (const Buffer& chunk : state.chunks) {
    Bytes rest = chunk.bytes();
    while (const auto raw = record::take(rest)) {
      const auto retained = raw->as<record::Retain>();
      if (retained && retained->content.topic.starts_with(broker::MetadataStore::topic_prefix)) {
        continue;
      }
      counts[raw->kind] +=
          raw->kind == Kind::backlog ? raw->as<record::Backlog>().value_or(record::Backlog{}).count : 1;
    }
  }
  fmt::print("sessions: {}\nsubscriptions: {}\nshared groups: {}\nwills: {}\n", counts[Kind::session],
             counts[Kind::subscribe], counts[Kind::group], counts[Kind::will]);
  fmt::print("retained messages: {}\nqueued messages: {}\nmessages in flight: {}\n", counts[Kind::retain],
             counts[Kind::backlog], counts[Kind::entry]);
}

}  // namespace

void inspect_disk(const DiskCommand& command) {
  const auto key = must(host::read_key_file(command.key_file), "");
  StoreLocation place(command.place, host::Use::read, key);
  const auto control = must(read_manifest(place.volume()), place.path).newest;
  const std::vector<Backup> backups = must(find_backups(place.volume()), place.path);
  const std::uint32_t store_format = control ? control->version : store_version;
  const char* const kind = place.layout ? "disk" : "data directory";
  fmt::print("{} is a ternmq {}, of format version {}{}\n", place.path, place.is_backup() ? "backup" : kind,
             place.is_backup() ? backups.front().head.version : store_format, key ? ", encrypted" : "");
  if (place.layout) {
    print_disk(place);
  }
  const Room room = place.room();
  fmt::print("room: {} free of {}\n", to_size_text(room.free_bytes), to_size_text(room.total_bytes));
  for (const FileName file : {FileName::database, FileName::journal, FileName::telemetry, FileName::damaged}) {
    if (const Span span = place.volume().span(file);
        !span.empty() && (!place.is_backup() || file != FileName::database)) {
      fmt::print("file {}: {}\n", name_of(file), to_size_text(span.size()));
    }
  }
  for (const Backup& backup : backups) {
    fmt::print("file {}: {}, made at {}\n", name_of(backup.file),
               to_size_text(std::uint64_t{backup.head.pages} * block_bytes), to_iso_time(backup.head.made_at));
  }
  print_contents(place.engine().take_state());
}

void check_disk(const DiskCommand& command) {
  StoreLocation place(command.place, host::Use::read, must(host::read_key_file(command.key_file), ""));
  if (place.layout && place.disk_volume->has_bad_superblock()) {
    fmt::print(stderr, "one superblock is damaged or out of date, as after a power cut; the next start rewrites it\n");
  }
  if (place.is_backup()) {
    verify_backup(place);
  } else if (const std::uint64_t faults = place.engine().check_everything(); faults != 0) {
    throw std::runtime_error(
        fmt::format("{} is damaged; nothing was changed, and any restore mentioned above will happen at the next start",
                    place.path));
  }
  fmt::print("{} is sound\n", place.path);
}

}  // namespace ternmq::ctl
