// The engine against a disk that fails, fills and rots, and a worker that crashes and lies.
#include "storage/database/worker_protocol.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/journal/manifest.hpp"
#include "storage/rig.hpp"
#include "storage/transfer.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using namespace storage;
using Turn = WorkerLink::Turn;

class StorageEngine : public testing::Test {
 protected:
  // Without closing, as after a power cut.
  StorageRig& boot() {
    const config::Config settings = rig->config;
    const auto key = rig->storage.key;
    auto left = disk->after(Cut::clean, random);
    rig = std::make_unique<StorageRig>(*left, random());
    disk = std::move(left);
    rig->config = settings;
    rig->storage.key = key;
    return *rig;
  }

  void fill_and_close(int count) {
    rig->open();
    rig->settle();
    rig->add_up_to(count);
    rig->storage.engine->close();
  }

  void overwrite(FileName file, std::uint8_t value = 0) {
    Volume& volume = *rig->storage.raw_volume;
    const Span span = volume.span(file);
    ASSERT_TRUE(volume.write_and_flush(file, span.begin, std::vector<std::uint8_t>(span.size(), value)));
  }

  // In the first place where the file has this item.
  void flip_bit_in(FileName file, int item) {
    Volume& volume = *rig->storage.raw_volume;
    std::vector<std::uint8_t> bytes(volume.span(file).size());
    ASSERT_TRUE(volume.read(file, volume.span(file).begin, bytes));
    bytes.at(to_text(bytes).find(fmt::format("<payload {}>", item)) + 20) ^= 1;
    ASSERT_TRUE(volume.write_and_flush(file, volume.span(file).begin, bytes));
  }

  // Readings that no item query matches.
  void log_filler(std::size_t bytes) {
    const std::string payload(100'000, 'f');
    for (std::size_t done = 0; done < bytes; done += 10 * payload.size()) {
      Buffer readings;
      for (int count = 0; count < 10; ++count) {
        record::append(readings, record::TelemetryRecord{
                                     .at = rig->storage.now().stored(), .topic = "f", .payload = to_bytes(payload)});
      }
      rig->submit({}, std::move(readings));
      rig->advance(100ms);
    }
  }

  std::mt19937 random{1};
  std::unique_ptr<SimulatedDisk> disk = std::make_unique<SimulatedDisk>(Geometry{.bytes = 512 * mib});
  std::unique_ptr<StorageRig> rig = std::make_unique<StorageRig>(*disk);
};

TEST_F(StorageEngine, AFailedFlushIsNeverAcknowledgedAndIsWrittenAgain) {
  rig->open();
  rig->add_up_to(3);
  disk->flushes_fail = true;
  rig->submit_up_to(6);
  rig->advance(1min);
  EXPECT_EQ(rig->acknowledged, 3);
  EXPECT_EQ(rig->storage.engine->health(), StoreHealth::failing);
  EXPECT_TRUE(rig->errors.contains("storage is failing: the disk reports an I/O error")) << rig->log;
  disk->flushes_fail = false;
  rig->advance(1min);
  EXPECT_EQ(rig->acknowledged, 6);
  EXPECT_EQ(rig->storage.engine->health(), StoreHealth::well);
  boot().open();
  rig->expect_at_least(6);
  EXPECT_EQ(rig->storage.engine->check_everything(), 0) << rig->log;
}

TEST_F(StorageEngine, FlushesThatFailAtRandomAndAWorkerThatDiesAtRandomLoseNothing) {
  for (std::uint32_t seed = 1; seed <= seed_count(100) / 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    random.seed(seed);
    rig.reset();
    disk = std::make_unique<SimulatedDisk>(Geometry{.bytes = 512 * mib});
    rig = std::make_unique<StorageRig>(*disk, seed);
    rig->config.storage.backup_interval_s = 45;
    rig->open();
    disk->after_write = [&] { disk->flushes_fail = random() % 6 == 0; };
    rig->storage.worker.after_exchange = [&](MutableBytes) {
      return random() % 40 == 0 ? Turn::crashed : Turn::returned;
    };
    for (std::size_t rounds = 5 + random() % 20; rounds > 0; --rounds) {
      rig->submit_up_to(rig->submitted + 1 + static_cast<int>(random() % 6));
      rig->advance(std::chrono::milliseconds{random() % 20'000});
    }
    const int acknowledged = rig->acknowledged;
    EXPECT_GT(acknowledged, 0);
    boot().open();
    rig->expect_at_least(acknowledged);
    EXPECT_EQ(rig->storage.engine->check_everything(), 0) << rig->log;
  }
}

TEST_F(StorageEngine, AWorkerThatCrashesOrHangsIsRestartedAndTheFifthTimeInAMinuteIsAFault) {
  rig->open();
  rig->add_up_to(10);
  for (const Turn fate : {Turn::crashed, Turn::timed_out}) {
    rig->storage.worker.after_exchange = [left = fate](MutableBytes) mutable {
      return std::exchange(left, Turn::returned);
    };
    EXPECT_EQ(rig->queued(), first_items(10));
  }
  EXPECT_TRUE(rig->log.contains("worker crashed; restarting it") && rig->log.contains("took over 30 seconds"));
  EXPECT_EQ(rig->errors, "");

  rig->storage.worker.after_exchange = [](MutableBytes) { return Turn::crashed; };
  EXPECT_TRUE(rig->ask(query::Page{{1, 0, 100}}).failed);
  EXPECT_EQ(rig->storage.worker.starts, 5);
  EXPECT_EQ(rig->storage.engine->health(), StoreHealth::failing);
  EXPECT_TRUE(rig->errors.contains("storage is faulty")) << rig->log;

  rig->storage.worker.after_exchange = nullptr;
  rig->advance(2min);
  EXPECT_EQ(rig->storage.engine->health(), StoreHealth::well);
  EXPECT_EQ(rig->queued(), first_items(10));
}

TEST_F(StorageEngine, AWorkerReachesNoFileButItsOwnAndNoByteOutsideItsWindow) {
  using protocol::Head;
  using protocol::Opcode;
  rig->open();
  rig->add_up_to(3);
  const std::uint64_t far = std::uint64_t{1} << 62;
  for (const Head& lie :
       {Head{Opcode::read, FileName::journal, 0, 4096}, Head{Opcode::read, FileName::control, 0, 4096},
        Head{Opcode::write, FileName::backup_a, 0, 0, 4096}, Head{Opcode::read, FileName{200}, 0, 4096},
        Head{Opcode::write, FileName::database, 0, 0, 4096}, Head{Opcode::write, FileName::wal, far, 0, 4096},
        Head{Opcode::read, FileName::wal, 1, 4096}, Head{Opcode::read, FileName::wal, 0, 2 * mib},
        Head{Opcode::write, FileName::wal, 0, 0, 100}, Head{Opcode::emit, {}, 0, 0, UINT32_MAX},
        Head{Opcode::done, {}, 0, 0, 3}, Head{Opcode{99}}}) {
    const int starts = rig->storage.worker.starts;
    rig->storage.worker.after_exchange = [&, starts, lie](MutableBytes window) {
      if (rig->storage.worker.starts == starts) {
        fields::write(window.data(), lie);
      }
      return Turn::returned;
    };
    EXPECT_EQ(rig->queued(), first_items(3));
    EXPECT_EQ(rig->storage.worker.starts, starts + 1);
    rig->advance(1min);
  }
  EXPECT_EQ(rig->storage.engine->check_everything(), 0) << rig->log;
}

TEST_F(StorageEngine, AWorkerCannotMoveTheJournalsEndBeyondTheDisk) {
  fill_and_close(3);
  boot().storage.worker.after_exchange = [](MutableBytes window) {
    if (protocol::Opcode{window.front()} == protocol::Opcode::done) {
      protocol::put(window, {protocol::Opcode::done}, protocol::encode(protocol::Progress{std::uint64_t{1} << 50}));
    }
    return Turn::returned;
  };
  EXPECT_EQ(rig->storage.open().error().text, "the database worker is ahead of the journal");
  boot().open();
  rig->expect_at_least(3);
}

TEST_F(StorageEngine, AControlRecordWithAnImpossiblePlaceIsABadCopy) {
  fill_and_close(3);
  for (const auto place :
       {&Manifest::journal_begin, &Manifest::history_begin, &Manifest::journal_reached, &Manifest::history_reached}) {
    for (const std::uint64_t wrong : {std::uint64_t{1'000'001}, std::uint64_t{1} << 63}) {
      Manifest control = read_manifest(*rig->storage.volume).value().newest.value();
      ++control.generation;
      control.*place = wrong;
      ASSERT_TRUE(rig->storage.volume->write_and_flush(FileName::control, 0, to_block(control, 0)));
      boot().open();
      EXPECT_TRUE(rig->log.contains("one copy of the manifest (the file control) was bad"));
      rig->expect_at_least(3);
    }
  }
}

TEST_F(StorageEngine, ALogWithAHoleFarLargerThanTheDiskIsRefusedAtOnce) {
  fill_and_close(3);
  ASSERT_TRUE(rig->storage.volume->write_and_flush(FileName::journal, std::uint64_t{1} << 50, to_block(Manifest{})));
  EXPECT_TRUE(boot().storage.open().error().text.starts_with("its file journal claims a length of"));
}

TEST_F(StorageEngine, DamageThatEveryRestoreBringsBackIsAFaultAndNoLoop) {
  rig->open();
  rig->add_up_to(3);
  rig->storage.worker.after_exchange = [](MutableBytes window) {
    window[0] = window[0] == std::to_underlying(protocol::Opcode::emit) ? std::to_underlying(protocol::Opcode::damaged)
                                                                        : window[0];
    return Turn::returned;
  };
  EXPECT_TRUE(rig->ask(query::Page{{1, 0, 100}}).failed);
  EXPECT_EQ(rig->storage.engine->health(), StoreHealth::failing);
}

TEST_F(StorageEngine, WhatAKilledMachineLeftInTheDisksCacheIsFlushedBeforeItIsServed) {
  rig->open();
  rig->add_up_to(3);
  std::unique_ptr<SimulatedDisk> at_kill;
  disk->after_write = [&] { at_kill = disk->with_its_cache(); };
  rig->submit_up_to(4);
  std::ignore = rig->storage.engine->step(Task::committer);
  StorageRig restarted(*at_kill);
  restarted.open();
  ASSERT_EQ(restarted.retained(), first_items(4));
  const auto after_cut = at_kill->after(Cut::clean, random);
  StorageRig again(*after_cut);
  again.open();
  again.expect_at_least(4);
}

TEST_F(StorageEngine, AZeroedDatabaseComesBackFromItsBackupAndIsKept) {
  fill_and_close(30);
  overwrite(FileName::database, 0x5A);
  boot().open();
  rig->expect_at_least(30);
  EXPECT_TRUE(rig->errors.contains("restored the backup of") && rig->errors.contains("nothing is lost")) << rig->log;
  std::vector<std::uint8_t> kept(block_bytes);
  ASSERT_TRUE(rig->storage.volume->read(FileName::damaged, 0, kept));
  EXPECT_EQ(kept, std::vector<std::uint8_t>(block_bytes, 0x5A));
}

TEST_F(StorageEngine, WithTheJournalGoneTooTheReportSaysSinceWhenChangesAreLost) {
  rig->config.storage.backup_interval_s = 10;
  rig->open();
  rig->add_up_to(10);
  rig->advance(15s);
  rig->add_up_to(20);
  rig->storage.engine->close();
  for (const FileName file : {FileName::database, FileName::wal, FileName::journal}) {
    overwrite(file);
  }
  boot().open();
  EXPECT_EQ(rig->retained(), first_items(10));
  EXPECT_TRUE(rig->errors.contains("changed after that time may be lost")) << rig->log;
  for (const FileName file : {FileName::envelope, FileName::control, FileName::database, FileName::wal}) {
    overwrite(file);
  }
  boot().open();
  EXPECT_EQ(rig->retained(), first_items(10));
  EXPECT_TRUE(rig->errors.contains("(the file control) are damaged")) << rig->log;
}

TEST_F(StorageEngine, WithNoBackupTheErrorNamesTheCommandThatStartsAfresh) {
  fill_and_close(5);
  overwrite(FileName::database);
  overwrite(FileName::backup_a);
  EXPECT_TRUE(boot().storage.open().error().text.ends_with("run: ternmq-ctl disk restore --empty DISK"));
  ASSERT_TRUE(prepare_fresh_start(*rig->storage.volume, 1));
  boot().open();
  EXPECT_EQ(rig->retained(), Items{});
  EXPECT_EQ(rig->logged(), first_items(5));
  EXPECT_EQ(rig->errors, "");
}

TEST_F(StorageEngine, ADamagedBackupGivesWayToTheOther) {
  rig->config.storage.backup_interval_s = 10;
  rig->open();
  rig->settle();
  rig->add_up_to(10);
  rig->advance(15s);
  rig->storage.engine->close();
  flip_bit_in(FileName::backup_b, 3);
  overwrite(FileName::database);
  boot().open();
  rig->expect_at_least(10);
  EXPECT_TRUE(rig->errors.contains("a backup is damaged too")) << rig->log;
}

TEST_F(StorageEngine, TheScrubberFindsAFlippedBitInEachFileWithinItsBudget) {
  rig->config.storage.backup_interval_s = 5;
  rig->config.storage.scrub_bytes_per_s = 100'000;
  rig->open();
  rig->settle();
  rig->add_up_to(60);
  rig->advance(8s);
  for (const FileName file : {FileName::journal, FileName::backup_b, FileName::database, FileName::telemetry}) {
    flip_bit_in(file, 7);
    const std::uint64_t read_before = disk->read_bytes;
    rig->advance(3s);
    EXPECT_TRUE(disk->read_bytes - read_before < mib || !rig->errors.empty());
    rig->advance(15min);
    EXPECT_TRUE(rig->errors.contains(fmt::format("of the file {} ha", name_of(file)))) << rig->log;
    EXPECT_EQ(rig->queued(), first_items(60));
    EXPECT_EQ(rig->storage.engine->health(), StoreHealth::well);
    rig->errors.clear();
  }
}

TEST_F(StorageEngine, AReadThatFailsForAWhileIsNotTakenForDamage) {
  rig->config.storage.backup_interval_s = 0;
  rig->open();
  rig->add_up_to(60);
  rig->advance(1min);
  for (const std::uint64_t failures : {1U, 3U, 8U, 21U}) {
    disk->failing_reads = failures;
    rig->advance(30min);
    EXPECT_EQ(disk->failing_reads, 0);
    EXPECT_EQ(rig->errors.empty(), failures < 9) << rig->log;
    EXPECT_EQ(rig->storage.engine->health(), StoreHealth::well);
    EXPECT_EQ(rig->queued(), first_items(60));
  }
  boot().open();
  rig->expect_at_least(60);
}

TEST_F(StorageEngine, NoSingleIoErrorStopsAStartRaisesAnAlarmOrMakesTheDatabaseFaulty) {
  rig->open();
  rig->advance(1s);
  rig->add_up_to(10);
  rig->advance(2s);
  rig->add_up_to(20);
  const std::unique_ptr<SimulatedDisk> used = disk->with_its_cache();
  std::uint64_t place = 0;
  for (bool has_failed = true; has_failed && !HasFailure();) {
    SCOPED_TRACE(++place);
    rig.reset();
    disk = used->with_its_cache();
    disk->accesses_until_failure = place;
    rig = std::make_unique<StorageRig>(*disk);
    rig->open();
    rig->expect_at_least(20);
    rig->submitted = 20;
    rig->submit_up_to(25);
    rig->advance(40s);
    has_failed = std::exchange(disk->accesses_until_failure, 0) == 0;
    EXPECT_EQ(rig->acknowledged, 25);
    EXPECT_EQ(rig->storage.engine->stats().alarms, 0) << rig->log;
    EXPECT_FALSE(rig->log.contains("faulty") || rig->log.contains("damage") || rig->log.contains("was bad"))
        << rig->log;
    boot().open();
    rig->expect_at_least(25);
  }
  EXPECT_GT(place, 50);
}

TEST_F(StorageEngine, ADiskThatCannotBeReadIsNotCalledDamaged) {
  fill_and_close(1);
  Layout layout = Layout::find(*disk).value().value();
  disk->failing_reads = 100;
  EXPECT_EQ(DiskVolume::open(*disk, layout, *rig).error().text, "cannot read: Input/output error");
}

TEST_F(StorageEngine, AFetchGoesAheadOfRecordsThatItDoesNotNeed) {
  rig->open();
  rig->add_up_to(1);
  const std::uint64_t needed = rig->storage.engine->stats().journal_bytes;
  rig->submit_up_to(2000);
  rig->storage.engine->submit(std::make_unique<StoreBatch>(
      StoreBatch{.is_awaited = true, .queries = {{1, query::Page{{1, 0, 2}}}, {2, query::Page{{1, 0, 2}}, needed}}}));
  rig->storage.is_stalled[1] = true;
  rig->settle();
  std::ignore = rig->storage.engine->step(Task::maintenance);
  const auto reply = rig->storage.engine->take_reply(0);
  ASSERT_NE(reply, nullptr);
  EXPECT_EQ(reply->token, 2);
  EXPECT_FALSE(reply->records.empty());
  EXPECT_EQ(rig->storage.engine->take_reply(0), nullptr);
}

TEST_F(StorageEngine, NoFlippedBitAnywhereIsServed) {
  rig->open();
  rig->settle();
  for (const int count : {4, 8, 12}) {  // The last stay in the journal, and those before them in the WAL.
    rig->add_up_to(count);
    rig->advance(std::map<int, Duration>{{4, 40s}, {8, 3s}, {12, 300ms}}[count]);
  }
  const auto sound = disk->after(Cut::torn, random);
  for (int item = 0; item < 12; ++item) {
    const std::vector<std::uint64_t> places = sound->find(fmt::format("<payload {}>", item));
    EXPECT_FALSE(places.empty());
    for (const std::uint64_t place : places) {
      SCOPED_TRACE(fmt::format("item {} at {}", item, place));
      const auto rotten = sound->after(Cut::clean, random);
      rotten->flip_bit(place + 3);
      StorageRig after(*rotten);
      after.open();
      const std::size_t found = after.retained().size() + after.queued().size() + after.logged().size();
      const std::uint64_t alarms = after.storage.engine->check_everything();
      EXPECT_TRUE(found == 3 * 12 || alarms != 0) << after.log;
    }
  }
}

TEST_F(StorageEngine, TheLogIsReadByTimeAndExpiresByAge) {
  rig->config.telemetry.retention_s = 3200;
  rig->open();
  std::vector<StoredTime> times;
  for (int round = 1; round <= 4; ++round) {
    times.push_back(rig->storage.now().stored());
    rig->add_up_to(round * 10);
    log_filler(5 * mib);
    rig->advance(600s);
  }
  const Items all = first_items(40);
  EXPECT_EQ(rig->logged(times[1], times[3]), Items(all.find(10), all.find(30)));
  rig->advance(1100s);
  EXPECT_EQ(rig->logged(), Items(all.find(10), all.end()));
  EXPECT_GT(rig->storage.volume->span(FileName::telemetry).begin, 0);
  rig->advance(1h);
  EXPECT_TRUE(rig->storage.volume->span(FileName::telemetry).empty());
  rig->add_up_to(41);
  boot().open();
  EXPECT_EQ(rig->logged(), Items{40});
  EXPECT_EQ(rig->skipped_bytes, 0);
}

TEST_F(StorageEngine, TheLogExpiresBySizeAndItsOldContentIsNeverTrusted) {
  rig->config.telemetry.retention_bytes = 8 * mib;
  rig->open();
  rig->add_up_to(10);
  log_filler(30 * mib);
  rig->add_up_to(20);
  rig->advance(2s);
  EXPECT_LE(rig->storage.volume->span(FileName::telemetry).size(), 12 * mib);
  EXPECT_GE(disk->released_bytes, 16 * mib);
  boot().open();
  const Items all = first_items(20);
  EXPECT_EQ(rig->logged(), Items(all.find(10), all.end()));
  EXPECT_EQ(rig->storage.engine->check_everything(), 0) << rig->log;
}

TEST_F(StorageEngine, AStartReadsNoMoreOfALongLogThanOfAShortOne) {
  const auto bytes_read_after = [&](std::size_t more) {
    log_filler(more);
    rig->storage.engine->close();
    boot().open();
    return disk->read_bytes;
  };
  rig->open();
  EXPECT_LT(bytes_read_after(mib), 10 * mib);
  EXPECT_LT(bytes_read_after(60 * mib), 10 * mib);
}

TEST_F(StorageEngine, ARecordThatNamesBillionsOfMessagesDoesNotHangTheWorker) {
  rig->open();
  rig->add_up_to(3);
  Buffer records;
  record::append(records, record::Routed{2, UINT32_MAX, 0});
  record::append(records, record::Routed{2, UINT32_MAX, 1});
  rig->submit(std::move(records));
  rig->add_up_to(6);
  EXPECT_EQ(rig->queued(), first_items(6));
}

// Each statement leaves a row that a scan finds and a lookup of its key does not, on pages with right checksums.
class StorageBadKey : public StorageEngine, public testing::WithParamInterface<const char*> {};

TEST_P(StorageBadKey, IsDamageAndNoEndlessLoop) {
  fill_and_close(3);
  std::ignore = rig->run_sql(GetParam());
  boot().open();
  rig->advance(10s);
  EXPECT_TRUE(rig->errors.contains("restored the backup of")) << rig->log;
  boot().open();
  rig->expect_at_least(3);
}

INSTANTIATE_TEST_SUITE_P(
    Storage, StorageBadKey,
    testing::Values("UPDATE entries SET owner = 1.5", "DROP TABLE ended; CREATE TABLE ended AS SELECT 1.5 AS owner",
                    "DROP TABLE dropped_pieces; CREATE TABLE dropped_pieces AS SELECT 1.5 AS body",
                    "DROP TABLE releases; CREATE TABLE releases AS SELECT 1.5 AS id, x'' AS list"));

TEST_F(StorageEngine, AMessageOwedToManyIsStoredOnceAndItsRoomComesBack) {
  rig->config.storage.backup_interval_s = 0;
  rig->open();
  const std::string piece(record::piece_bytes_max, 'p');
  Buffer records;
  std::uint32_t size = 0;
  for (; size < 12 * mib; size += record::piece_bytes_max) {
    record::append(records, record::Piece{size, to_bytes(piece)});
  }
  record::append(records, record::Message{.id = 1, .content = {.topic = "firmware", .earlier_size = size}});
  Buffer endings;
  for (record::OwnerId owner = 1; owner <= 1000; ++owner) {
    record::append(records, record::Session{.owner = owner});
    record::append(records, record::Enqueue{.owner = owner, .entry = owner, .message = 1, .size = size});
    owner % 2 == 0 ? record::append(endings, record::End{owner})
                   : record::append(endings, record::Dequeue{owner, owner});
  }
  record::append(records, record::Routed{1, 1, 1});
  rig->submit(std::move(records));
  rig->advance(1min);
  EXPECT_EQ(rig->storage.volume->span(FileName::database).size(), 16 * mib);
  EXPECT_FALSE(rig->ask(query::Page{{777, 0, 1000}}).records.empty());
  EXPECT_GT(rig->ask(query::Pieces{1, 11 * mib}).records.size(), mib);
  rig->submit(std::move(endings));
  rig->advance(1min);
  EXPECT_EQ(rig->storage.volume->span(FileName::database).size(), segment_bytes);
}

TEST_F(StorageEngine, AnEncryptedDiskShowsNothingAndRefusesAnotherKey) {
  rig->storage.key = DiskKey{42};
  fill_and_close(10);
  EXPECT_EQ(disk->find("payload").size() + disk->find("SQLite").size() + disk->find("item/").size(), 0);
  boot().open();
  rig->expect_at_least(10);
  boot().storage.key = DiskKey{43};
  EXPECT_EQ(rig->storage.open().error().text, "it is encrypted with another key");
  boot().storage.key.reset();
  EXPECT_EQ(rig->storage.open().error().text, "it is encrypted, and no key was given");
  EXPECT_EQ(disk->writes, 0);
}

TEST_F(StorageEngine, ANewerStoreIsRefusedByNameAndLeftUntouched) {
  fill_and_close(1);
  Manifest control = read_manifest(*rig->storage.volume)->newest.value();
  control.version = store_version + 1;
  ASSERT_TRUE(rig->storage.volume->write_and_flush(FileName::control, 0, to_block(control, 0)));
  EXPECT_TRUE(boot().storage.open().error().text.starts_with("it is a ternmq store of version 5"));
  EXPECT_EQ(disk->writes, 0);
}

TEST_F(StorageEngine, AStoreOfFormat1OpensWithItsSessionsAndIsMarkedAsCurrent) {
  rig->open();
  Buffer records;
  record::append(records, record::Session{.owner = 1, .key = "old", .port = 1883});
  records.drop_back(sizeof(std::uint32_t) + 2 * sizeof(std::uint64_t));
  Buffer shortened;
  const record::Raw old{record::Kind::session, records.bytes().subspan(record::header_bytes)};
  fields::write(shortened.extend(fields::size_of(old)), old);
  record::append(shortened, record::Session{.owner = 2, .key = "new", .listener = "::1", .serial = 5, .issuer = 6});
  rig->submit(std::move(shortened));
  rig->settle();
  Manifest control = read_manifest(*rig->storage.volume)->newest.value();
  control.version = 1;
  for (const std::uint64_t copy : {0U, 1U}) {
    ASSERT_TRUE(rig->storage.volume->write_and_flush(FileName::control, copy * block_bytes, to_block(control, copy)));
  }
  boot().open();
  std::string sessions;
  for (Bytes rest = rig->state.chunks.at(0).bytes(); !rest.empty();) {
    const auto it = record::take(rest).value().as<record::Session>().value();
    sessions += fmt::format("{} {} [{}] {} {}; ", it.key, it.port, it.listener, it.serial, it.issuer);
  }
  EXPECT_EQ(sessions, "old 1883 [] 0 0; new 0 [::1] 5 6; ");
  EXPECT_EQ(read_manifest(*rig->storage.volume)->newest->version, store_version);
}

TEST_F(StorageEngine, TheStatesSizeRisesAtOnceLeavesOutTelemetryAndFallsAgain) {
  const auto state_bytes = [&] { return rig->storage.engine->stats().state_bytes; };
  rig->open();
  EXPECT_EQ(rig->storage.engine->stats().capacity_bytes, rig->storage.volume->room().total_bytes);
  const std::uint64_t empty = state_bytes();
  log_filler(2 * mib);
  EXPECT_EQ(state_bytes(), empty);
  const std::string payload(100'000, 'p');
  Buffer records;
  record::append(records, record::Session{.owner = 1});
  for (std::uint64_t id = 2; id < 22; ++id) {
    record::append(records, record::Message{.id = id, .content = {.rest = to_bytes(payload)}});
    record::append(records, record::Enqueue{.owner = 1, .entry = id, .message = id});
  }
  record::append(records, record::Routed{2, 20, 1});
  rig->submit(std::move(records));
  EXPECT_GT(state_bytes(), 20 * payload.size());
  rig->advance(3s);
  EXPECT_NEAR(static_cast<double>(state_bytes()), 2.1e6, 1e5);
  boot().open();
  EXPECT_NEAR(static_cast<double>(state_bytes()), 2.1e6, 1e5);
  Buffer ending;
  record::append(ending, record::End{1});
  rig->submit(std::move(ending));
  rig->advance(3s);
  EXPECT_LT(state_bytes(), empty + 16 * kib);
}

TEST_F(StorageEngine, EitherCopyOfEachRecordIsEnough) {
  fill_and_close(3);
  const auto sound = disk->after(Cut::clean, random);
  std::size_t tried = 0;
  for (const char* const magic : {"EFI PART", "tmqsuper", "tmqstore", "tmqenvlp"}) {
    for (const std::uint64_t place : sound->find(magic)) {
      SCOPED_TRACE(magic);
      const auto rotten = sound->after(Cut::clean, random);
      rotten->flip_bit(place + 1);
      StorageRig after(*rotten);
      after.open();
      after.expect_at_least(3);
      after.submitted = 3;
      after.add_up_to(4);
      std::vector<std::uint8_t> mended(512);
      ASSERT_TRUE(rotten->read(place, mended));
      EXPECT_EQ(to_text(mended).substr(0, 8), magic);
      ++tried;
    }
  }
  EXPECT_EQ(tried, 7);
}

TEST(StorageLayout, PartitionsStartAtTheDevicesOptimalSize) {
  for (const auto& [optimal, alignment] :
       {std::pair{0UL, mib}, {64 * kib, mib}, {4 * mib, 4 * mib}, {768 * kib, 3 * mib}}) {
    SimulatedDisk disk({.bytes = 300 * mib + 512, .optimal_bytes = static_cast<std::uint32_t>(optimal)});
    const Layout layout = Layout::create(disk, {}).value();
    for (const Partition partition : {Partition::bios_boot, Partition::esp, Partition::system_b, Partition::data}) {
      EXPECT_EQ(layout.span_of(partition).begin % alignment, 0);
    }
    disk.shape.bytes = 250 * mib;
    EXPECT_TRUE(Layout::find(disk).error().text.contains("cut short"));
  }
  SimulatedDisk small({.bytes = 100 * mib});
  EXPECT_EQ(Layout::create(small, {}).error().text, "it has 100.0 MiB, which is too small; ternmq needs 192.0 MiB");
  EXPECT_EQ(small.writes, 0);
}

}  // namespace
}  // namespace ternmq::test
