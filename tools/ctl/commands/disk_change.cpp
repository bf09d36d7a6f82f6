// The subcommands of ternmq-ctl disk that write: key, create, restore and migrate.
#include <openssl/rand.h>

#include <filesystem>

#include "base/text.hpp"
#include "config/blob/iso_image.hpp"
#include "ctl/commands/disk_commands.hpp"
#include "ctl/support/save_file.hpp"
#include "ctl/support/store_location.hpp"
#include "daemon/os/host_files.hpp"
#include "storage/disk/installation.hpp"
#include "storage/transfer.hpp"
#include "storage/volume/checksum.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::ctl {
namespace {

using namespace storage;
using host::Use;

constexpr std::uint64_t image_bytes_default = 256 * mib;

std::optional<DiskKey> key_in(const std::string& path) { return must(host::read_key_file(path), ""); }

template <typename Value>
Outcome<Value> as_outcome(std::expected<Value, std::string> result, const std::string& lead = "") {
  return result ? Outcome<Value>(std::move(*result)) : fail(lead + result.error());
}

bool names_image(const std::string& path) { return path.ends_with(".img") || path.ends_with(".raw"); }

Geometry geometry_of(const DiskCommand& command, std::uint64_t bytes_default) {
  return {round_up(command.size != 0 ? command.size : bytes_default, mib), command.sector_bytes};
}

void check_target(const DiskCommand& command, const StoreLocation& target, std::uint64_t bytes) {
  const bool holds = must(holds_store(target.volume()), target.path);
  if (holds && !command.replaces) {
    throw std::runtime_error(target.path + " holds a store already; --replace destroys that");
  }
  const Room room = target.room();
  if ((target.layout ? room.total_bytes : room.free_bytes) < bytes) {
    throw std::runtime_error(fmt::format("{} has no room for {}", target.path, to_size_text(bytes)));
  }
}

}  // namespace

void make_disk_key(const DiskCommand& command) {
  require_new(command.place);  // Overwriting a key would make its disk unreadable.
  DiskKey key{};
  TERNMQ_ASSERT(RAND_priv_bytes(key.data(), key.size()) == 1);
  save_secret(command.place, fmt::format("{}{}\n", disk_key_prefix, to_hex(key)));
  fmt::print("wrote {}; keep a copy elsewhere, since nothing opens the data without it\n", command.place);
}

void create_disk(const DiskCommand& command) {
  require_new(command.place);
  std::optional<DiskKey> key = key_in(command.key_file);
  std::string bytes;
  config::IsoImage iso;
  if (!command.iso.empty()) {
    bytes = must(as_outcome(host::HostFiles().read(command.iso)), command.iso);
    iso = must(as_outcome(config::read_iso(to_bytes(bytes)), "it "), command.iso);
    if (command.is_diagnostic && iso.is_signed) {
      throw std::runtime_error(command.iso + " is signed with its configuration; use the template");
    }
    if (command.is_diagnostic) {
      iso.slot = iso.key_slot = {};
    } else {
      must(as_outcome(tls::open_packed_config(iso.slot)), command.iso);
    }
    key = key ? key : parse_disk_key(to_text(iso.key_slot));
  }
  // A diagnostic image is published, so it must be the same each time.
  create_image(command.place, geometry_of(command, image_bytes_default),
               command.is_diagnostic ? std::optional(Guid{crc_of(iso.whole), command.sector_bytes}) : std::nullopt);
  const StoreLocation place(command.place, Use::write, key);
  if (!command.iso.empty()) {
    must(Installation{*place.device, *place.layout}.install({iso.kernels, iso.slot, iso.loader}), command.iso);
  }
  fmt::print("wrote {}: {}, {}{}\n", command.place, to_size_text(place.device->geometry().bytes),
             command.iso.empty() ? "for data alone" : "bootable by BIOS and UEFI",
             key ? "; its data is encrypted, and the key is not in it" : "");
}

void restore_disk(const DiskCommand& command) {
  const auto key = key_in(command.key_file);
  const auto backup = command.other.empty() ? nullptr : std::make_unique<StoreLocation>(command.other, Use::read, key);
  StoreLocation place(command.place, backup != nullptr ? Use::create : Use::write, key);
  if (backup != nullptr) {
    must(prepare_restore_from(backup->volume(), place.volume(), random_number()), place.path);
  } else {
    must(command.starts_afresh ? prepare_fresh_start(place.volume(), random_number()) : prepare_restore(place.volume()),
         place.path);
  }
  place.engine().close();
  fmt::print("{} is {}\n", place.path, command.starts_afresh ? "empty, except for its telemetry log" : "restored");
}

void migrate_disk(const DiskCommand& command) {
  const auto key = key_in(command.key_file);
  const auto new_key = command.new_key_file.empty() ? key : key_in(command.new_key_file);
  if (std::error_code missing; std::filesystem::equivalent(command.place, command.other, missing)) {
    throw std::runtime_error("the source and the target are the same");
  }
  if (StoreLocation(command.place, Use::read, key).engine().check_everything() != 0) {
    fmt::print(stderr, "{} is damaged, and the copy will have the same damage\n", command.place);
  }
  const StoreLocation source(command.place, Use::read, key);
  const std::uint64_t bytes = must(measure_migration(source.volume()), source.path);
  const bool is_new = !std::filesystem::exists(command.other) ||
                      (std::filesystem::is_directory(command.other) && std::filesystem::is_empty(command.other));
  const bool makes_image = !std::filesystem::exists(command.other) && names_image(command.other);
  const char* const kind = makes_image ? "a new disk image" : "a new data directory";
  if (!is_new) {
    check_target(command, StoreLocation(command.other, Use::read, new_key), bytes);
  }
  const std::string what = fmt::format("{} from {} to {}{}{}", to_size_text(bytes), source.path, command.other,
                                       is_new ? std::string(", ") + kind : "", new_key ? ", encrypted" : "");
  if (!command.applies) {
    fmt::print("would copy {}\nnothing was changed; --apply does it\n", what);
    return;
  }
  if (makes_image) {
    create_image(command.other, geometry_of(command, image_bytes_default + 2 * bytes));
  }
  const StoreLocation target(command.other, Use::create, new_key);
  check_target(command, target, bytes);
  must(migrate(source.volume(), target.volume()), target.path);
  fmt::print("copied {}\n{} is unchanged; run a broker on only one of the two\n", what, source.path);
}

}  // namespace ternmq::ctl
