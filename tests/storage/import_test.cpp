// A persistence file that Mosquitto 2.0.11 wrote: whole, damaged, and with the power cut while it is imported.
#include <filesystem>
#include <fstream>

#include "storage/database/worker_protocol.hpp"
#include "storage/import/mosquitto_records.hpp"
#include "storage/rig.hpp"

namespace ternmq::test {
namespace {

using namespace storage;

// The bridge "edge" has three messages queued. So has "reader", of which one is released and one sent. The third is
// retained, and "writer" has not yet released a fourth.
std::string golden_file() {
  std::ifstream file(std::filesystem::path(__FILE__).parent_path() / "golden/mosquitto-2.0.11.db", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void configure(StorageRig& rig) {
  rig.config.dialect = config::Dialect::mosquitto;
  rig.config.server.client_id_scope = config::ClientIdScope::global;
  rig.config.listeners = {{.port = 1883, .login = config::Login::claimed}};
  rig.config.bridges = {{.name = "up", .client_id = "edge"}};
}

ImportCounts import_if_new(StorageRig& rig, const MosquittoFile& file, std::uint64_t salt = 1) {
  EXPECT_TRUE(rig.storage.open_volume());
  Volume& volume = *rig.storage.volume;
  if (!is_new_store(volume).value()) {
    return {};
  }
  EXPECT_TRUE(volume.keep(FileName::journal, {}));
  FirstJournal journal(volume, salt);
  const ImportCounts counts = write_records(file, rig.config, rig.storage.now().stored(), journal);
  EXPECT_TRUE(journal.finish());
  return counts;
}

template <typename Record>
std::vector<Record> stored(const StorageRig& rig) {
  std::vector<Record> all;
  for (const Buffer& chunk : rig.state.chunks) {
    for (Bytes rest = chunk.bytes(); const auto raw = record::take(rest);) {
      if (const auto record = raw->as<Record>()) {
        all.push_back(*record);
      }
    }
  }
  return all;
}

TEST(StorageImport, ABridgesQueueGoesToTheBridgeThatIsConfigured) {
  const std::string bytes = golden_file();
  const MosquittoFile file = read_mosquitto_file(to_bytes(bytes)).value();
  SimulatedDisk disk;
  StorageRig rig(disk);
  configure(rig);
  const ImportCounts counts = import_if_new(rig, file);
  EXPECT_EQ(std::tuple(counts.sessions, counts.subscriptions, counts.queued, counts.retained, counts.unusable),
            std::tuple(3, 1, 7, 1, 0));
  rig.open();
  const record::Session bridge = stored<record::Session>(rig).at(0);
  EXPECT_EQ(std::tuple(bridge.key, bridge.port, bridge.expiry_s),
            std::tuple(std::string_view("b\0up", 4), 0, UINT32_MAX));
  const record::Backlog backlog = stored<record::Backlog>(rig).at(0);
  EXPECT_EQ(std::pair(backlog.owner, backlog.count), std::pair(bridge.owner, std::uint64_t{3}));

  const auto author = protocol::decode<record::Author>(stored<record::Retain>(rig).at(0).content.author.bytes).value();
  EXPECT_FALSE(author.client_id.bytes.empty());
  EXPECT_TRUE(bytes.contains(
      std::string(to_text(author.client_id.bytes)).append(stored<record::Retain>(rig).at(0).content.topic)));

  SimulatedDisk other_disk;
  StorageRig other(other_disk);
  configure(other);
  other.config.bridges.at(0).local_client_id = "another";
  EXPECT_EQ(import_if_new(other, file).sessions, 2);
}

TEST(StorageImport, APowerCutLeavesAllOrNothing) {
  const std::string bytes = golden_file();
  MosquittoFile file = read_mosquitto_file(to_bytes(bytes)).value();
  const std::string large(600 * kib, 'x');  // So that the journal takes several frames.
  file.messages.push_back({.id = 1, .topic = "large", .payload = to_bytes(large)});
  file.retained.push_back(1);

  std::mt19937 random(1);
  std::vector<std::unique_ptr<SimulatedDisk>> survivors;
  SimulatedDisk disk;
  StorageRig first(disk);
  configure(first);
  ASSERT_TRUE(first.storage.open_volume());
  disk.after_write = [&] {
    for (const Cut cut : all_cuts) {
      survivors.push_back(disk.after(cut, random));
    }
  };
  import_if_new(first, file);
  disk.after_write = nullptr;

  std::size_t repeated = 0;
  for (const auto& survivor : survivors) {
    StorageRig rig(*survivor);
    configure(rig);
    repeated += import_if_new(rig, file, 2).sessions != 0 ? 1U : 0U;
    rig.open();
    ASSERT_EQ(std::tuple(stored<record::Session>(rig).size(), stored<record::Retain>(rig).size(),
                         stored<record::Entry>(rig).size(), stored<record::Message>(rig).size(), rig.errors),
              std::tuple(3, 2, 2, 1, ""));
    EXPECT_FALSE(is_new_store(*rig.storage.volume).value());
  }
  EXPECT_TRUE(repeated > 0 && repeated < survivors.size());
}

TEST(StorageImport, AFileThatIsCutInsideARecordIsRefused) {
  const std::string bytes = golden_file();
  std::size_t accepted = 0;
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    const auto file = read_mosquitto_file(to_bytes(bytes).first(size));
    ASSERT_TRUE(file || file.error().text.contains("cut short")) << size;
    accepted += file ? 1U : 0U;
  }
  EXPECT_EQ(accepted, 17) << "once between each two of its records";
}

TEST(StorageImport, NoChangedByteDoesHarm) {
  const std::string bytes = golden_file();
  SimulatedDisk disk;
  StorageRig rig(disk);
  configure(rig);
  ASSERT_TRUE(rig.storage.open_volume());
  std::size_t refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    for (const int bits : {0x01, 0x80, 0xFF}) {
      std::string changed = bytes;
      changed[at] = static_cast<char>(changed[at] ^ bits);
      if (const auto file = read_mosquitto_file(to_bytes(changed))) {
        FirstJournal journal(*rig.storage.volume, 1);
        const ImportCounts counts = write_records(*file, rig.config, rig.storage.now().stored(), journal);
        ASSERT_TRUE(counts.sessions <= 3 && counts.queued <= 7) << at;
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, bytes.size());
}

}  // namespace
}  // namespace ternmq::test
