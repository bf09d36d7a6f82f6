// What the broker reads back: a disk, the database worker's replies, a backup's chunks, and Mosquitto's persistence
// file.
#include <zlib.h>

#include "fuzz/stage.hpp"
#include "platform/packed_entries.hpp"
#include "storage/database/backup_stream.hpp"
#include "storage/database/worker_protocol.hpp"
#include "storage/import/mosquitto_records.hpp"
#include "storage/transfer.hpp"
#include "storage/volume/checksum.hpp"

// The linker puts this in place of zlib's checksum, so that damage gets through to the code behind the checks.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" uLong __wrap_crc32_z(uLong /*before*/, const Bytef* /*bytes*/, z_size_t /*size*/) { return 0; }

namespace ternmq::fuzz {
namespace {

using test::SimulatedDisk;

const config::Config& stored_config() {
  static const config::Config config = open_config();
  return config;
}

Peer sleeper_of(test::Simulator& broker) {
  return {broker.open(),
          test::v5,
          {.id = "reader",
           .clean = false,
           .properties = test::property("session_expiry", 86'400) + test::property("receive_max", 2),
           .will = test::Publish{"devices/will", "gone", 1}}};
}

// It has sessions, a group and messages, in the database and in a journal that has not reached it yet.
std::unique_ptr<SimulatedDisk> used_disk() {
  static const std::unique_ptr<SimulatedDisk> original = [] {
    SimulatedDisk disk;
    test::Simulator broker(stored_config(), 2, 1, &disk);
    Peer reader = sleeper_of(broker);
    reader.send(encode(test::v5, test::Subscribe{{{"devices/#", 2}, {"$share/g/devices/#", 1}}}));
    reader.read();
    for (const char* const name : {"away", "gone"}) {
      Peer absent(broker.open(), test::v5,
                  {.id = name, .properties = test::property("session_expiry", name[0] == 'a' ? 86'400 : 20)});
      absent.send(encode(test::v5, test::Subscribe{{{"devices/#", 1}}}));
      absent.read();
    }
    Peer writer(broker.open(), test::v5, {.id = "writer"});
    for (unsigned id = 1; id <= 8; ++id) {
      broker.advance(id == 5 ? 30s : 0s);
      writer.send(encode(test::v5, test::Publish{"devices/d/telemetry/" + std::to_string(id), "reading", 1 + id % 2, id,
                                                 id % 3 == 0, false, test::property("expiry", 100 * id)}));
      TERNMQ_ASSERT(!writer.read().empty());
    }
    return disk.with_its_cache();
  }();
  return original->with_its_cache();
}

// It may refuse to start. If it starts, it must serve.
void serve_from(SimulatedDisk& disk, const config::Config& config,
                const test::Simulator::StoragePreparation& prepare = {}) {
  std::optional<Stage> stage;
  try {
    stage.emplace(config, &disk, prepare);
  } catch (const test::Simulator::Refusal&) {
    return;
  }
  Peer reader = sleeper_of(stage->broker);
  for (int round = 0; round < 8; ++round) {
    for (const test::Received& packet : reader.read()) {
      if (packet.message && packet.message->qos != 0) {
        reader.send(packet.message->qos == 1 ? test::puback(packet.id) : test::pubrec(packet.id));
      } else if (packet.summary.starts_with("PUBREL")) {
        reader.send(test::pubcomp(packet.id));
      }
    }
  }
  stage->finish();
  std::ignore = stage->broker.storage().engine->check_everything();
}

void overwrite(MutableBytes place, Step& step) {
  const std::size_t at = step.number() % place.size();
  const std::vector<std::uint8_t> bytes = step.bytes();
  copy_bytes(&place[at], Bytes(bytes).first(std::min(bytes.size(), place.size() - at)));
}

// Most of a disk is zeros that nothing reads.
std::vector<std::uint64_t> sectors_in_use(SimulatedDisk& disk) {
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint8_t> sector(disk.shape.sector_bytes);
  for (const std::uint64_t block : disk.find("")) {
    for (std::uint64_t at = block; at < block + storage::block_bytes; at += sector.size()) {
      TERNMQ_ASSERT(disk.read(at, sector).has_value());
      if (std::ranges::count(sector, sector.front()) + storage::stamp_bytes < sector.size()) {
        offsets.push_back(at);
      }
    }
  }
  return offsets;
}

// A step is a sector, a place in it, and the bytes to put there.
void run_disk(std::string_view input) {
  static const std::vector<std::uint64_t> sectors = sectors_in_use(*used_disk());
  const std::unique_ptr<SimulatedDisk> disk = used_disk();
  std::vector<std::uint8_t> sector(disk->shape.sector_bytes);
  for (Step step : steps_of(input)) {
    const std::uint64_t offset = sectors[step.number() % sectors.size()];
    TERNMQ_ASSERT(disk->read(offset, sector).has_value());
    overwrite(sector, step);
    TERNMQ_ASSERT(disk->write(offset, sector).has_value());
  }
  serve_from(*disk, stored_config());
}

Inputs disk_seeds() { return {head(0, 1, 0, 16, 1), script({head(0, 20, 0, 40, 255), head(0, 60, 1, 200, 7, 7)})}; }

enum class Lie : std::uint8_t { in_head, in_payload, in_records, crash, hang };

// A step is a number of the worker's turns to let pass, and then a lie. One in records waits for the next that come.
void run_worker(std::string_view input) {
  using namespace storage::protocol;
  using Turn = storage::WorkerLink::Turn;
  const std::vector<Step> steps = steps_of(input);
  const auto after_exchange = [next = steps.begin(), end = steps.end(), passed = 0](MutableBytes window) mutable {
    Step step = next != end ? *next : Step("");
    const int delay = step.byte();
    const Lie lie = step.pick(std::array{Lie::in_head, Lie::in_payload, Lie::in_records, Lie::crash, Lie::hang});
    Head said;
    Bytes rest = window;
    TERNMQ_ASSERT(fields::read(rest, said));
    if (next == end || (lie == Lie::in_records && said.opcode != Opcode::emit) || passed++ < delay) {
      return Turn::returned;
    }
    ++next;
    passed = 0;
    if (lie == Lie::crash || lie == Lie::hang) {
      return lie == Lie::crash ? Turn::crashed : Turn::timed_out;
    }
    overwrite(
        lie == Lie::in_head ? window.first(fields::size_of(said)) : window.subspan(head_bytes, std::max(said.size, 1U)),
        step);
    return Turn::returned;
  };
  serve_from(*used_disk(), stored_config(),
             [&](test::SimulatedStorage& storage) { storage.worker.after_exchange = after_exchange; });
}

Inputs worker_seeds() {
  return {head(3, Lie::in_head, 0, 2, 255), head(9, Lie::in_payload, 0, 0, 1), head(0, Lie::in_records, 0, 30, 1),
          head(1, Lie::in_records, 0, 30, 1), script({head(5, Lie::crash), head(40, Lie::hang)})};
}

// The used disk's backup, in one chunk.
const std::vector<std::uint8_t>& backups_chunk() {
  static const std::vector<std::uint8_t> chunk = [] {
    const std::unique_ptr<SimulatedDisk> disk = used_disk();
    test::Simulator broker(stored_config(), 1, 1, disk.get());
    test::SimulatedStorage& storage = broker.storage();
    storage.on_wake = [](ShardIndex) {};
    storage.engine->ask_from_outside({});
    while (storage.step()) {
    }
    const auto reply = storage.engine->take_reply(storage::non_shard_caller);
    TERNMQ_ASSERT(reply != nullptr && !reply->failed && reply->next == 0);
    return std::vector<std::uint8_t>(reply->records.bytes().begin(), reply->records.bytes().end());
  }();
  return chunk;
}

// A step is a stretch of the chunk, a place in it, and the bytes to put there. What is received is then restored.
void run_backup(std::string_view input) {
  std::vector<std::uint8_t> chunk = backups_chunk();
  for (Step step : steps_of(input)) {
    overwrite(MutableBytes(chunk).subspan(step.byte() * storage::block_bytes % chunk.size()), step);
  }
  SimulatedDisk copys_disk;
  test::MemorySupervisor log(stored_config());
  test::SimulatedStorage copys(copys_disk, stored_config(), log, 1);
  TERNMQ_ASSERT(copys.open_volume().has_value());
  storage::Volume& copy = *copys.raw_volume;
  SimulatedDisk disk;
  serve_from(disk, stored_config(), [&](test::SimulatedStorage& storage) {
    TERNMQ_ASSERT(storage.open_volume().has_value());
    if (storage::BackupReceiver(copy).add(chunk).value_or(false)) {
      std::ignore = storage::prepare_restore_from(copy, *storage.volume, 1);
    }
  });
}

Inputs backup_seeds() { return {head(0, 0, 20, 9), head(2, 0, 50, 1), head(9, 1, 0, 255, 255)}; }

void run_import(std::string_view input) {
  static const config::Config config = config_of({{"mosquitto.conf", "listener 1883\nallow_anonymous true\n"}});
  const auto file = storage::read_mosquitto_file(to_bytes(input));
  if (!file) {
    return;
  }
  SimulatedDisk disk;
  serve_from(disk, config, [&](test::SimulatedStorage& storage) {
    TERNMQ_ASSERT(storage.open_volume().has_value());
    storage::FirstJournal journal(*storage.volume, 1);
    write_records(*file, config, storage.now().stored(), journal);
    TERNMQ_ASSERT(journal.finish().has_value());
  });
}

Inputs import_seeds() { return {golden("storage/golden/mosquitto-2.0.11.db")}; }

// What reads as entries is written and read again the same.
void run_entries(std::string_view input) {
  record::EntryPacker packer;
  Buffer first;
  record::EntryUnpacker unpacker(to_bytes(input));
  while (const record::Enqueue* const entry = unpacker.next()) {
    packer.add(*entry);
    record::append(first, *entry);
  }
  Buffer second;
  unpacker = record::EntryUnpacker(packer.bytes());
  while (const record::Enqueue* const entry = unpacker.next()) {
    record::append(second, *entry);
  }
  TERNMQ_ASSERT(!unpacker.has_failed() && std::ranges::equal(first.bytes(), second.bytes()));
}

Inputs entries_seeds() {
  record::EntryPacker packer;
  packer.add({64, 128, 192, 30, 20, 1'800'000'000'000'000, mqtt::Qos::exactly_once, true, to_bytes("four")});
  packer.add({1, 128, 192, 30, 20});
  return {std::string(to_text(packer.bytes()))};
}

}  // namespace

std::vector<Target> storage_targets() {
  return {{"disk", run_disk, disk_seeds},
          {"worker", run_worker, worker_seeds},
          {"backup", run_backup, backup_seeds},
          {"entries", run_entries, entries_seeds},
          {"mosquitto-db", run_import, import_seeds}};
}

}  // namespace ternmq::fuzz
