// The power goes after every single write, in each of three ways, and what is left must open with all that was
// promised.
#include "base/text.hpp"
#include "storage/database/backups.hpp"
#include "storage/database/worker_protocol.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/disk/installation.hpp"
#include "storage/disk/tar.hpp"
#include "storage/rig.hpp"
#include "storage/transfer.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using namespace storage;

class StoragePowerCut : public testing::TestWithParam<std::uint32_t> {
 protected:
  // From now on.
  void at_every_write(SimulatedDisk& victim, const std::function<void(SimulatedDisk&)>& check) {
    victim.after_write = [this, &victim, check] {
      for (std::uint32_t round = 0; round < std::max(seed_count(1) / 500, 1U) && !HasFailure(); ++round) {
        for (const Cut cut : all_cuts) {
          SCOPED_TRACE(fmt::format("write {}, cut {}", victim.writes, static_cast<int>(cut)));
          EXPECT_NO_THROW(check(*victim.after(cut, random)));
          ++cuts;
        }
      }
    };
  }

  // It must raise no alarm, and take more afterwards.
  static void expect_sound(StorageRig& after, int acknowledged) {
    after.config.storage.backup_interval_s = 0;
    after.open();
    after.expect_at_least(acknowledged);
    EXPECT_EQ(after.storage.engine->check_everything(), 0);
    EXPECT_EQ(after.errors, "");
  }

  void expect_all_acknowledged_at_every_write() {
    at_every_write(disk, [this](SimulatedDisk& left) {
      StorageRig after(left, random());
      after.storage.key = rig.storage.key;
      expect_sound(after, rig.acknowledged);
    });
  }

  void TearDown() override {
    disk.after_write = nullptr;
    EXPECT_GE(cuts, 6);
    RecordProperty("cuts", cuts);
  }

  SimulatedDisk disk{{.bytes = 256 * mib, .sector_bytes = GetParam()}};
  StorageRig rig{disk};
  std::mt19937 random{GetParam()};
  int cuts = 0;
};

INSTANTIATE_TEST_SUITE_P(Storage, StoragePowerCut, testing::Values(512, 4096), testing::PrintToStringParamName());

TEST_P(StoragePowerCut, InFormat) {
  expect_all_acknowledged_at_every_write();
  rig.open();
  rig.add_up_to(1);
}

TEST_P(StoragePowerCut, InCommitsAndCheckpoints) {
  rig.storage.key = GetParam() == 512 ? std::optional{DiskKey{1, 2, 3}} : std::nullopt;
  rig.open();
  rig.settle();
  expect_all_acknowledged_at_every_write();
  for (int round = 1; round <= 3; ++round) {
    rig.add_up_to(round * 10 - 5);
    rig.advance(2s);
    rig.add_up_to(round * 10);
    rig.advance(round == 2 ? 2s : 40s);
  }
  rig.storage.engine->close();
}

// The body's record never comes, so a start drops it. The database is then mostly free pages, and is made anew.
TEST_P(StoragePowerCut, WhileAStagedBodyIsDroppedAndTheDatabaseIsRebuilt) {
  rig.config.storage.backup_interval_s = 0;
  rig.open();
  const std::string piece(record::piece_bytes_max, 'p');
  for (std::uint32_t index = 0; index < 36; ++index) {
    Buffer records;
    record::append(records,
                   record::StagedPiece{1000, {index * std::uint32_t{record::piece_bytes_max}, to_bytes(piece)}});
    rig.submit(std::move(records));
    rig.add_up_to(static_cast<int>(index / 4));
  }
  rig.storage.engine->close();
  ASSERT_EQ(rig.run_sql("SELECT count(*) FROM pieces"), 36);

  const auto restarted = disk.with_its_cache();
  StorageRig next(*restarted);
  next.config.storage.backup_interval_s = 0;
  next.storage.worker.memory = 96 * mib;
  at_every_write(*restarted, [&](SimulatedDisk& left) {
    StorageRig after(left, random());
    after.storage.worker.memory = next.storage.worker.memory;
    expect_sound(after, rig.acknowledged);
  });
  next.open();
  next.advance(2s);
  next.storage.engine->close();
  restarted->after_write = nullptr;
  EXPECT_EQ(next.run_sql("SELECT (SELECT count(*) FROM pieces) + (SELECT count(*) FROM staged)"), 0);
  EXPECT_LT(next.run_sql("PRAGMA page_count"), 100);
  EXPECT_EQ(next.run_sql("PRAGMA auto_vacuum"), 2);
}

TEST_P(StoragePowerCut, WhileTheRetainedMessagesOfFormat2Move) {
  constexpr int count = 40;
  rig.config.storage.backup_interval_s = 0;
  rig.open();
  rig.add_up_to(count);
  rig.storage.engine->close();
  std::string statements =
      "DELETE FROM retained_log; CREATE TABLE retained (topic PRIMARY KEY, pieces, content) WITHOUT ROWID;";
  for (int item = 0; item < count; ++item) {
    const std::string payload = payload_of(item);
    const std::vector<std::uint8_t> content = protocol::encode(record::Content{.rest = to_bytes(payload)});
    statements += fmt::format("INSERT INTO retained VALUES (CAST('item/{}' AS BLOB), 0, x'{}');", item,
                              to_hex(Bytes(content).subspan(sizeof(std::uint32_t))));
  }
  ASSERT_EQ(rig.run_sql(statements + "SELECT count(*) FROM retained"), count);

  const auto upgraded = disk.with_its_cache();
  StorageRig next(*upgraded);
  next.config.storage.backup_interval_s = 0;
  next.submitted = next.acknowledged = count;
  at_every_write(*upgraded, [&](SimulatedDisk& left) {
    StorageRig after(left, random());
    expect_sound(after, next.acknowledged);
  });
  next.open();
  next.add_up_to(count + 2);
  next.storage.engine->close();
  upgraded->after_write = nullptr;
  EXPECT_EQ(next.run_sql("SELECT count(*) FROM retained"), 0);
}

TEST_P(StoragePowerCut, WhileABackupOfFormat2WithAnUnroutedMessageIsRestored) {
  rig.config.storage.backup_interval_s = 0;
  rig.open();
  rig.add_up_to(1);
  rig.storage.engine->close();
  const int pages = rig.run_sql(
      "CREATE TABLE given (message, owner, PRIMARY KEY (message, owner)) WITHOUT ROWID;"
      "INSERT INTO unrouted VALUES (NULL, 2, 0, 0); INSERT INTO given VALUES (2, 1); PRAGMA page_count");
  Volume& volume = *rig.storage.volume;
  Manifest control = read_manifest(volume)->newest.value();
  const BackupHead head{
      .salt = control.salt, .applied = control.journal_reached, .pages = static_cast<std::uint32_t>(pages)};
  for (BackupRun run(volume, {FileName::backup_a, head}); !run.step().value();) {
  }
  control.stage = Stage::restoring;
  ASSERT_TRUE(write_manifest(volume, control));

  const auto upgraded = disk.with_its_cache();
  at_every_write(*upgraded, [&](SimulatedDisk& left) {
    StorageRig after(left, random());
    after.open();
    int given = 0;
    for (Bytes rest = after.state.chunks.at(0).bytes(); !rest.empty();) {
      given += record::take(rest).value().kind == record::Kind::delivered_to ? 1 : 0;
    }
    EXPECT_EQ(given, 1);
  });
  StorageRig(*upgraded).open();
}

// The cache goes on showing what the flush lost, and the next process cannot know that it failed.
TEST_P(StoragePowerCut, AfterAFailedFlushAndAKill) {
  rig.config.storage.backup_interval_s = 0;
  rig.open();
  rig.settle();
  std::vector<std::unique_ptr<SimulatedDisk>> killed;
  disk.after_write = [&] {
    SimulatedDisk& left = *killed.emplace_back(disk.with_its_cache());
    left.flushes_fail = true;
    EXPECT_FALSE(left.flush());
    left.flushes_fail = false;
  };
  rig.add_up_to(5);
  rig.storage.engine->close();
  for (std::size_t index = 0; index < killed.size() && !HasFailure(); ++index) {
    SCOPED_TRACE(fmt::format("the flush of write {} failed", index));
    StorageRig next(*killed[index]);
    next.open();
    next.submitted = next.acknowledged = static_cast<int>(next.retained().size());
    const std::uint64_t generation = read_manifest(*next.storage.volume)->newest->generation;
    at_every_write(*killed[index], [&](SimulatedDisk& left) {
      StorageRig after(left, random());
      ASSERT_TRUE(after.storage.open_volume());
      EXPECT_GE(read_manifest(*after.storage.volume)->newest->generation, generation);
      expect_sound(after, next.acknowledged);
    });
    next.add_up_to(next.submitted + 1);
  }
}

TEST_P(StoragePowerCut, InBackups) {
  rig.config.storage.backup_interval_s = 10;
  rig.open();
  rig.add_up_to(40);
  // Whichever backup is whole at that moment must be enough.
  at_every_write(disk, [this](SimulatedDisk& left) {
    StorageRig after(left, random());
    ASSERT_TRUE(after.storage.open_volume());
    ASSERT_TRUE(after.storage.volume->write(FileName::database, 0, std::vector<std::uint8_t>(mib)));
    after.open();
    after.expect_at_least(rig.acknowledged);
  });
  for (const int count : {45, 50}) {
    rig.advance(11s);
    rig.add_up_to(count);
  }
  EXPECT_TRUE(rig.log.substr(rig.log.find("made a backup") + 1).contains("made a backup"));
}

TEST_P(StoragePowerCut, InARestore) {
  rig.open();
  rig.settle();
  rig.add_up_to(12);
  rig.storage.engine->close();
  ASSERT_TRUE(rig.storage.volume->write_and_flush(FileName::database, 0, std::vector<std::uint8_t>(mib)));
  at_every_write(disk, [this](SimulatedDisk& left) {
    StorageRig after(left, random());
    after.open();
    after.expect_at_least(12);
  });
  rig.open();
  EXPECT_TRUE(rig.errors.contains("nothing is lost")) << rig.log;
}

TEST_P(StoragePowerCut, InGrowth) {
  rig.open();
  rig.add_up_to(5);
  const std::uint64_t before = rig.storage.volume->room().total_bytes;
  expect_all_acknowledged_at_every_write();
  disk.shape.bytes += 100 * mib + GetParam();
  rig.advance(2s);
  rig.add_up_to(6);
  EXPECT_EQ(rig.storage.volume->room().total_bytes, before + 100 * mib);
}

TEST_P(StoragePowerCut, InMigration) {
  rig.open();
  rig.add_up_to(20);
  rig.advance(2s);
  rig.add_up_to(25);  // These are in the journal alone.
  SimulatedDisk other({.bytes = 256 * mib, .sector_bytes = 512 + 4096 - GetParam()});
  StorageRig target(other);
  ASSERT_TRUE(target.storage.open_volume());
  const std::uint64_t source_writes = disk.writes;
  int refusals = 0;
  at_every_write(other, [&](SimulatedDisk& left) {
    StorageRig after(left, random());
    ASSERT_TRUE(after.storage.open_volume());
    if (holds_store(*after.storage.volume).value()) {
      after.open();
      after.expect_at_least(25);
    } else if (read_manifest(*after.storage.volume)->newest) {
      EXPECT_TRUE(after.storage.open().error().text.contains("was interrupted"));
      if (++refusals % 16 == 0) {
        ASSERT_TRUE(migrate(*rig.storage.volume, *after.storage.volume));
        after.open();
        after.expect_at_least(25);
      }
    }
  });
  ASSERT_TRUE(migrate(*rig.storage.volume, *target.storage.volume));
  other.after_write = nullptr;
  target.open();
  target.expect_at_least(25);
  EXPECT_GT(refusals, 16);
  EXPECT_EQ(disk.writes, source_writes);
}

std::vector<std::uint8_t> archive_of(const std::map<std::string, std::string>& members) {
  std::vector<std::uint8_t> archive;
  for (const auto& [name, content] : members) {
    std::ranges::copy(tar::make_header({name, content.size()}), std::back_inserter(archive));
    std::ranges::copy(content, std::back_inserter(archive));
    archive.resize(round_up(archive.size(), tar::header_bytes));
  }
  return archive;
}

TEST_P(StoragePowerCut, InAnInstallAndTwoUpdates) {
  rig.open();
  rig.add_up_to(5);
  const Layout layout = Layout::find(disk)->value();
  const auto loader = archive_of({{"boot.img", std::string(512, 'b')},
                                  {"core.img", std::string(5000, 'c')},
                                  {"BOOTX64.EFI", "efi"},
                                  {"disk.cfg", "disk"},
                                  {"system.cfg", "system"}});
  const auto kernel_of = [](char release) { return std::string(600'000, release); };
  char newest = '1';
  at_every_write(disk, [&](SimulatedDisk& left) {
    StorageRig after(left, random());
    after.open();
    after.expect_at_least(5);
    const std::optional<BootChoice> choice = Installation{left, layout}.choice().value();
    ASSERT_TRUE(choice || newest == '1');
    for (const char name : {choice.value_or(BootChoice{0}).good, choice.value_or(BootChoice{0}).trial}) {
      std::vector<std::uint8_t> system(mib);
      if (name != 0 &&
          left.read(layout.span_of(name == 'a' ? Partition::system_a : Partition::system_b).begin, system)) {
        const Bytes release = tar::find(system, "ternmq.config");
        ASSERT_EQ(release.size(), 1);
        EXPECT_TRUE(to_text(tar::find(system, "ternmq.kernel")) == kernel_of(static_cast<char>(release[0])));
        EXPECT_EQ(to_text(tar::find(system, "system.cfg")), "system");
      }
    }
  });
  const Installation installation{disk, layout};
  for (; newest <= '3'; ++newest) {  // The second never started, so the third takes its place.
    ASSERT_TRUE(installation.install({{to_bytes(kernel_of(newest))}, to_bytes({&newest, 1}), loader}));
  }
  EXPECT_EQ(installation.choice()->value(), (BootChoice{'a', 'b'}));
  ASSERT_TRUE(installation.confirm('b'));
  EXPECT_EQ(to_text(installation.read_configuration(installation.choice()->value().good).value()), "3");
}

}  // namespace
}  // namespace ternmq::test
