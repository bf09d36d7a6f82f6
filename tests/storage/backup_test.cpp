// Backups that are sent elsewhere while the store goes on changing.
#include "storage/database/backup_stream.hpp"
#include "storage/database/backup_view.hpp"
#include "storage/rig.hpp"
#include "storage/transfer.hpp"

namespace ternmq::test {
namespace {

using namespace storage;

class StorageBackup : public testing::Test {
 protected:
  void open(std::optional<DiskKey> key = {}) {
    source.storage.key = copy.storage.key = key;
    source.open();
    ASSERT_TRUE(copy.storage.open_volume());
    receiver.emplace(*copy.storage.raw_volume);
  }

  // Whether the copy is whole.
  bool pull() {
    const StoreReply reply = source.ask(query::Backup{id});
    EXPECT_FALSE(reply.failed) << to_text(reply.records.bytes());
    EXPECT_LE(reply.records.size(), query::Backup::chunk_bytes_max);
    id = reply.next;
    EXPECT_EQ(receiver->add(reply.records.bytes()).value(), id == 0);
    return id == 0;
  }

  std::string refusal_of(query::Backup query) {
    const StoreReply reply = source.ask(query);
    return reply.failed ? std::string(to_text(reply.records.bytes())) : "none";
  }

  std::uint64_t faults_in_copy() {
    StorageRig viewer(copys_disk);
    viewer.storage.volume = view_backup(*copy.storage.volume).value();
    viewer.config.storage.backup_interval_s = 0;
    viewer.open();
    return viewer.storage.engine->check_everything();
  }

  SimulatedDisk sources_disk;
  SimulatedDisk copys_disk;
  StorageRig source{sources_disk};
  StorageRig copy{copys_disk};
  std::optional<BackupReceiver> receiver;
  std::uint64_t id = 0;
};

TEST_F(StorageBackup, ItHasTheStateOfItsBeginningWhateverChangesAndExpiresMeanwhile) {
  source.config.telemetry.retention_s = 100;
  open();
  source.add_up_to(400);
  ASSERT_FALSE(pull());
  Buffer ending;
  record::append(ending, record::End{1});
  source.submit(std::move(ending));
  std::uint64_t preserved_bytes = 0;
  do {
    source.add_up_to(source.submitted + 10);
    source.advance(40s);
    preserved_bytes = std::max(preserved_bytes, source.storage.volume->span(FileName::preserved).size());
  } while (!pull());
  EXPECT_GT(preserved_bytes, 0);
  EXPECT_TRUE(source.storage.volume->span(FileName::preserved).empty());
  EXPECT_EQ(source.errors, "");
  EXPECT_EQ(faults_in_copy(), 0);

  SimulatedDisk disk;
  StorageRig restored(disk);
  ASSERT_TRUE(restored.storage.open_volume());
  ASSERT_TRUE(prepare_restore_from(*copy.storage.volume, *restored.storage.volume, 5));
  restored.open();
  for (const Items& items : {restored.retained(), restored.queued(), restored.logged()}) {
    EXPECT_EQ(items, first_items(400));
  }
}

TEST_F(StorageBackup, AnEncryptedStoresChunksStayEncrypted) {
  open(DiskKey{7});
  source.add_up_to(50);
  while (!pull()) {
  }
  EXPECT_EQ(copys_disk.find("payload").size() + copys_disk.find("item/").size(), 0);
  EXPECT_EQ(faults_in_copy(), 0);
  EXPECT_EQ(unwrap(*copy.storage.raw_volume, DiskKey{8}).error().text, "it is encrypted with another key");
}

TEST_F(StorageBackup, ACheckFindsDamageInTheCopysTelemetry) {
  open();
  source.add_up_to(5);
  while (!pull()) {
  }
  ASSERT_TRUE(copy.storage.volume->write(FileName::telemetry, block_bytes, std::vector<std::uint8_t>(block_bytes)));
  EXPECT_EQ(faults_in_copy(), 1);
}

TEST_F(StorageBackup, AChunkThatIsChangedOrLostIsRefused) {
  open();
  source.add_up_to(200);
  const StoreReply first = source.ask(query::Backup{});
  std::vector<std::uint8_t> changed(first.records.bytes().begin(), first.records.bytes().end());
  changed.at(5000) ^= 1;
  EXPECT_FALSE(receiver->add(changed));
  EXPECT_FALSE(receiver->add(source.ask(query::Backup{first.next}).records.bytes()));
  EXPECT_TRUE(find_backups(*copy.storage.volume)->empty());
}

TEST_F(StorageBackup, OneRunsAtATimeUntilItIsGivenUpOrAbandoned) {
  open();
  source.add_up_to(200);
  id = source.ask(query::Backup{}).next;
  EXPECT_EQ(refusal_of({}), "another backup is being sent; try again when it has ended");
  EXPECT_EQ(refusal_of({.id = id + 2, .ends = true}), "there is no such backup; begin it again");
  EXPECT_EQ(refusal_of({.id = id, .ends = true}), "none");
  id = source.ask(query::Backup{}).next;
  source.advance(59s);
  EXPECT_EQ(refusal_of({id}), "none");
  source.advance(62s);
  EXPECT_EQ(refusal_of({id}), "the backup has ended: nothing was fetched for a minute");
  EXPECT_EQ(refusal_of({}), "none");
}

TEST_F(StorageBackup, ARestoreThatIsCutShortCanBeRunAgainAndKeepsLaterReadings) {
  open();
  source.add_up_to(10);
  while (!pull()) {
  }
  source.advance(1s);
  source.add_up_to(15);
  source.storage.engine->close();
  std::mt19937 random(1);
  std::vector<std::unique_ptr<SimulatedDisk>> cut_short;
  sources_disk.after_write = [&] {
    if (sources_disk.writes % 5 == 0) {
      cut_short.push_back(sources_disk.after(Cut::reordered, random));
    }
  };
  ASSERT_TRUE(prepare_restore_from(*copy.storage.volume, *source.storage.volume, 5));
  sources_disk.after_write = nullptr;
  ASSERT_GT(cut_short.size(), 5);
  for (const auto& disk : cut_short) {
    StorageRig restored(*disk);
    ASSERT_TRUE(restored.storage.open_volume());
    ASSERT_TRUE(prepare_restore_from(*copy.storage.volume, *restored.storage.volume, 5));
    restored.open();
    EXPECT_EQ(restored.retained(), first_items(10));
    EXPECT_EQ(restored.logged(), first_items(15));
    EXPECT_EQ(restored.skipped_bytes, 0);
  }
}

}  // namespace
}  // namespace ternmq::test
