// A store that fills its disk still starts, serves, and gives room back.
#include "platform/packed_entries.hpp"
#include "storage/database/backups.hpp"
#include "storage/rig.hpp"

namespace ternmq::test {
namespace {

using namespace storage;

// The parameter says whether entries come packed, as those of offline sessions do.
class StorageRoom : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { boot(); }

  // As after a power cut, and with a worker that has the daemon's memory.
  void boot(const std::function<void(Volume&)>& meanwhile = {}) {
    auto left = disk->after(Cut::reordered, random);
    rig = std::make_unique<StorageRig>(*left, random());
    disk = std::move(left);
    rig->config = config;
    rig->storage.worker.memory = 96 * mib;
    ASSERT_TRUE(rig->storage.open_volume());
    if (meanwhile) {
      meanwhile(*rig->storage.volume);
    }
    rig->open();
    disk->after_write = [this] {
      longest_wal = std::max(longest_wal, size_of(FileName::wal));
      EXPECT_FALSE(rig->errors.contains("storage is fa")) << std::exchange(rig->errors, "");
    };
  }

  void leave_free(std::uint64_t bytes) {
    occupy(*rig->storage.raw_volume, FileName::envelope, bytes);
    rig->advance(1s);
  }

  [[nodiscard]] std::uint64_t size_of(FileName file) const { return rig->storage.volume->span(file).size(); }
  [[nodiscard]] StoreHealth health() const { return rig->storage.engine->health(); }

  // As fast as a shard would be let: the maintenance task gets a turn only while publishers are held.
  void fill(const std::function<void(Buffer&, Buffer&)>& add, std::uint64_t batches_max = UINT64_MAX) {
    for (std::uint64_t count = 0; count < batches_max && health() < StoreHealth::full; ++count) {
      Buffer records;
      Buffer readings;
      while (records.size() + readings.size() < 200 * kib) {
        add(records, readings);
      }
      rig->submit(std::move(records), std::move(readings));
      std::ignore = rig->storage.engine->step(Task::committer);
      while (health() == StoreHealth::behind) {
        ASSERT_TRUE(rig->storage.step()) << "publishers are held, and no task is awake";
      }
    }
    rig->advance(2s);
  }

  void fill_queues(record::OwnerId owners, std::uint32_t size, std::uint64_t batches_max = UINT64_MAX) {
    submit_for_each(1, owners, [](record::OwnerId owner) { return record::Session{.owner = owner}; });
    const std::string payload(size, 'p');
    const auto add = [&](Buffer& records, Buffer& /*readings*/) {
      const record::MessageId id = ++last_id;
      record::append(records, record::Message{.id = id, .content = {.topic = "t", .rest = to_bytes(payload)}});
      record::EntryPacker packed;
      for (record::OwnerId owner = 1; owner <= owners; ++owner) {
        const record::Enqueue entry{.owner = owner, .entry = ++last_id, .message = id, .size = size};
        GetParam() ? packed.add(entry) : record::append(records, entry);
      }
      if (GetParam()) {
        record::append(records, record::Append{packed.bytes()});
      }
      record::append(records, record::Routed{id, 1, 1});
      ++messages;
    };
    fill(add, batches_max);
  }

  template <typename Make>
  void submit_for_each(std::uint64_t first, std::uint64_t last, const Make& make) {
    Buffer records;
    for (std::uint64_t number = first; number <= last; ++number) {
      record::append(records, make(number));
    }
    rig->submit(std::move(records));
  }

  void end_owners(record::OwnerId first, record::OwnerId last) {
    submit_for_each(first, last, [](record::OwnerId owner) { return record::End{owner}; });
  }

  // Fetches and finishes all of a queue, and counts its messages.
  std::uint64_t drain(record::OwnerId owner) {
    std::uint64_t count = 0;
    for (record::EntryId after = 0, before = 1; std::exchange(before, after) != after;) {
      const StoreReply reply = rig->ask(query::Page{{owner, after, INT64_MAX}});
      EXPECT_FALSE(reply.failed) << rig->log;
      Buffer finishes;
      for (Bytes rest = reply.records.bytes(); !rest.empty();) {
        const record::Raw raw = record::take(rest).value();
        count += raw.kind == record::Kind::body ? 1 : 0;
        if (const auto entry = raw.as<record::Entry>()) {
          record::append(finishes, record::Dequeue{owner, after = entry->queued.entry});
        }
      }
      rig->submit(std::move(finishes));
    }
    return count;
  }

  [[nodiscard]] std::uint64_t count_stored(record::Kind kind) const {
    std::uint64_t count = 0;
    for (const Buffer& chunk : rig->state.chunks) {
      for (Bytes rest = chunk.bytes(); !rest.empty();) {
        count += record::take(rest).value().kind == kind ? 1U : 0U;
      }
    }
    return count;
  }

  void expect_all_room_back() {
    rig->advance(5s);
    EXPECT_EQ(health(), StoreHealth::well) << rig->log;
    EXPECT_LT(rig->storage.engine->stats().state_bytes, mib);
    EXPECT_EQ(size_of(FileName::database), segment_bytes);
    EXPECT_EQ(rig->storage.engine->check_everything(), 0) << rig->log;
  }

  std::mt19937 random{1};
  config::Config config;
  std::unique_ptr<SimulatedDisk> disk = std::make_unique<SimulatedDisk>(Geometry{.bytes = 192 * mib});
  std::unique_ptr<StorageRig> rig;
  std::uint64_t last_id = 10'000;
  std::uint64_t messages = 0;
  std::uint64_t longest_wal = 0;
};

INSTANTIATE_TEST_SUITE_P(Storage, StorageRoom, testing::Bool());

// A quarter of the 92 MiB that this disk has for data.
constexpr std::uint64_t reserve_of_small_disk = 23 * mib;

TEST_P(StorageRoom, OneOfTwoSessionsThatFilledTheDiskEndsAtOnceAndTheOtherGetsItsQueue) {
  fill_queues(2, 20'000);
  ASSERT_EQ(health(), StoreHealth::full) << rig->log;
  EXPECT_EQ(size_of(FileName::backup_a) + size_of(FileName::backup_b), 0);
  EXPECT_GT(messages * 20'000, 56 * mib);
  end_owners(1, 1);
  std::ignore = rig->storage.engine->step(Task::committer);
  for (int cuts = 0; cuts < 4; ++cuts) {
    for (int steps = 0; steps < 3; ++steps) {
      std::ignore = rig->storage.engine->step(Task::maintenance);
    }
    boot();
    EXPECT_EQ(count_stored(record::Kind::session), 1);
    EXPECT_EQ(count_stored(record::Kind::backlog), 1);
  }
  EXPECT_EQ(drain(1), 0);
  EXPECT_EQ(drain(2), messages);
  expect_all_room_back();
  EXPECT_LE(longest_wal, round_up(reserve_of_small_disk / 2, segment_bytes));
}

TEST_P(StorageRoom, AStartOnAFullAndSlowDiskDoesNotWaitForTheSweep) {
  fill_queues(2, 20'000);
  end_owners(1, 1);
  std::ignore = rig->storage.engine->step(Task::committer);
  RunTime began;
  boot([&](Volume& /*volume*/) {
    began = rig->storage.now().run;
    disk->after_write = [this] { rig->storage.pass_time(rig->storage.now().run + 1ms); };
  });
  EXPECT_LT((rig->storage.now().run - began) / 1ms, 2500);
  EXPECT_EQ(count_stored(record::Kind::backlog), 1);
}

TEST_P(StorageRoom, RetainedMessagesThatFilledTheDiskCanBeDeletedInAnyOrder) {
  leave_free(36 * mib);
  const std::string payload(1100, 'r');
  fill([&](Buffer& records, Buffer& /*readings*/) {
    const std::string topic = std::to_string(messages++);
    record::append(records, record::Retain{0, {.topic = topic, .rest = to_bytes(payload)}});
  });
  ASSERT_EQ(health(), StoreHealth::full) << rig->log;
  boot();
  EXPECT_EQ(count_stored(record::Kind::retain), messages);
  std::vector<std::string> topics;
  while (topics.size() < messages) {
    topics.push_back(std::to_string(topics.size()));
  }
  std::ranges::shuffle(topics, random);
  submit_for_each(0, messages - 1, [&](std::uint64_t index) { return record::Unretain{0, topics[index]}; });
  expect_all_room_back();
}

TEST_P(StorageRoom, BroadcastsThatFilledTheDiskAreServedAndTheirSessionsEnd) {
  config.storage.backup_interval_s = 0;
  boot();
  leave_free(16 * mib);
  fill_queues(1000, 64);
  ASSERT_EQ(health(), StoreHealth::full) << rig->log;
  boot();
  EXPECT_GT(messages, 10);
  EXPECT_EQ(drain(500), messages);
  end_owners(1, 1000);
  expect_all_room_back();
}

// The records of one frame change far more pages than there is room for, so they are committed a part at a time.
TEST_P(StorageRoom, APowerCutInTheMiddleOfAFrameAppliesEachRecordOnce) {
  fill_queues(2, 4000, 100);
  leave_free(8 * mib);
  Buffer records;
  for (std::uint64_t index = 0; index < messages; ++index) {  // Each moves from the first queue to the second.
    const record::MessageId id = 10'001 + 3 * index;
    record::append(records, record::Enqueue{.owner = 2, .entry = ++last_id, .message = id, .size = 4000});
    record::append(records, record::Dequeue{2, id + 2});
    record::append(records, record::Dequeue{1, id + 1});
  }
  rig->submit(std::move(records));
  rig->storage.is_stalled[1] = true;
  rig->settle();
  for (int steps = 0; steps < 2; ++steps) {
    std::ignore = rig->storage.engine->step(Task::maintenance);
  }
  EXPECT_GT(rig->storage.engine->stats().unapplied_bytes, 0);
  boot();
  EXPECT_EQ(drain(1), 0);
  EXPECT_EQ(drain(2), messages);
}

TEST_P(StorageRoom, CheckpointsGoOnWhileABackupIsMadeAndTheBackupIsSound) {
  disk = std::make_unique<SimulatedDisk>();
  config.storage.backup_interval_s = 60;
  boot();
  fill_queues(2, 20'000, 100);
  rig->log.clear();
  rig->storage.pass_time(rig->storage.now().run + 1min);
  std::ignore = rig->storage.engine->step(Task::maintenance);
  const auto checkpointed = [&] { return read_manifest(*rig->storage.volume)->newest->journal_reached; };
  const std::uint64_t before = checkpointed();
  end_owners(1, 1);
  while (checkpointed() == before && rig->storage.step()) {
    rig->storage.pass_time(rig->storage.now().run + 1s);
  }
  EXPECT_FALSE(rig->log.contains("made a backup"));
  rig->settle();
  ASSERT_TRUE(rig->log.contains("made a backup")) << rig->log;
  boot([](Volume& volume) {
    ASSERT_TRUE(volume.write_and_flush(FileName::database, 0, std::vector<std::uint8_t>(mib)));
  });
  EXPECT_TRUE(rig->errors.contains("nothing is lost") && !rig->errors.contains("damaged too")) << rig->log;
  EXPECT_EQ(drain(2), messages);
}

TEST_P(StorageRoom, BackupsAndTheirJournalShrinkWithTheDatabase) {
  disk = std::make_unique<SimulatedDisk>();
  config.storage.backup_interval_s = 60;
  boot();
  fill_queues(1, 20'000, 150);
  rig->advance(2min);
  EXPECT_GT(std::max(size_of(FileName::backup_a), size_of(FileName::backup_b)), 28 * mib);
  config.storage.backup_interval_s = 86'400;
  boot();
  end_owners(1, 1);
  expect_all_room_back();
  rig->advance(1min);
  EXPECT_LE(size_of(FileName::backup_a) + size_of(FileName::backup_b) + size_of(FileName::journal), 4 * segment_bytes);
}

TEST_P(StorageRoom, TheTelemetryLogTakesHalfAtMostAndGivesWayToQueues) {
  const std::string payload(50'000, 'f');
  const auto add = [&](Buffer& /*records*/, Buffer& readings) {
    record::append(readings, record::TelemetryRecord{.at = rig->storage.now().stored(), .payload = to_bytes(payload)});
  };
  fill(add, 300);
  EXPECT_EQ(rig->errors, "");
  EXPECT_GT(size_of(FileName::telemetry), 32 * mib);
  EXPECT_LE(size_of(FileName::telemetry), 48 * mib);
  fill_queues(1, 20'000);
  EXPECT_GT(messages * 20'000, 48 * mib);
  EXPECT_TRUE(rig->log.contains("oldest readings")) << rig->log;
}

// As an earlier release left it: the WAL has taken all room for a transaction that never ended.
TEST_P(StorageRoom, ADiskWithNoRoomAtAllStartsAndReplaysItsJournal) {
  fill_queues(2, 20'000, 100);
  rig->advance(1min);
  end_owners(1, 1);
  submit_for_each(1, 100, [payload = std::string(100'000, 'w')](std::uint64_t /*number*/) {
    return record::Will{2, 0, {.topic = "t", .rest = to_bytes(payload)}};
  });
  rig->storage.is_stalled[1] = true;
  rig->settle();
  boot([](Volume& volume) { occupy(volume, FileName::wal, 0); });
  EXPECT_EQ(drain(2), messages);
  expect_all_room_back();
}

TEST_P(StorageRoom, AMessageThatIsLargerThanTheRoomIsNeverAcknowledgedAndARestartGivesItUp) {
  fill_queues(1, 20'000, 2);
  leave_free(32 * mib);
  disk->after_write = nullptr;
  EXPECT_LT(rig->storage.engine->stats().message_bytes_max, 32 * mib);
  const std::string piece(record::piece_bytes_max, 'p');
  const BatchSeq before = rig->storage.engine->durable_batch(0);
  submit_for_each(0, 64 * mib / piece.size(), [&](std::uint64_t index) {
    return record::Piece{static_cast<std::uint32_t>(index * piece.size()), to_bytes(piece)};
  });
  rig->advance(5s);
  EXPECT_EQ(rig->storage.engine->durable_batch(0), before);
  EXPECT_TRUE(rig->errors.contains("no room for a large message") && !rig->errors.contains("faulty")) << rig->log;
  boot();
  EXPECT_EQ(health(), StoreHealth::well);
  EXPECT_EQ(drain(1), messages);
  expect_all_room_back();
}

TEST_P(StorageRoom, ASearchForExpiredMessagesGoesThroughALongQueueInSteps) {
  fill_queues(1, 1, 40);
  Buffer records;
  record::append(records, record::Message{.id = ++last_id});
  record::append(records, record::Enqueue{.owner = 1, .entry = last_id + 1, .message = last_id, .expires_at = 5});
  record::append(records, record::Enqueue{.owner = 1, .entry = last_id + 2, .message = last_id, .expires_at = 50});
  rig->submit(std::move(records));
  rig->storage.engine->submit(std::make_unique<StoreBatch>(
      StoreBatch{.is_awaited = true,
                 .queries = {{1, query::Expired{{1, 0, INT64_MAX}, 10}}, {2, query::Page{{9, 0, INT64_MAX}}}}}));
  rig->settle();
  EXPECT_EQ(rig->storage.engine->take_reply(0)->token, 2);
  const auto reply = rig->storage.engine->take_reply(0);
  Bytes rest = reply->records.bytes();
  EXPECT_EQ(record::take(rest).value().as<record::Entry>().value().queued.entry, last_id + 1);
  EXPECT_TRUE(rest.empty());
  EXPECT_EQ(reply->next, 50);
}

TEST_P(StorageRoom, AShortQueueIsFetchedAheadOfLongOnes) {
  fill_queues(1, 1, 40);
  auto batch = std::make_unique<StoreBatch>(StoreBatch{.is_awaited = true});
  for (std::uint64_t token = 1; token <= 20; ++token) {
    batch->queries.push_back({token, query::Page{.range = {1, 0, INT64_MAX}, .is_short = token == 20}});
  }
  rig->storage.engine->submit(std::move(batch));
  rig->settle();
  EXPECT_EQ(rig->storage.engine->take_reply(0)->token, 20);
  for (std::uint64_t token = 1; token < 20; ++token) {
    EXPECT_EQ(rig->storage.engine->take_reply(0)->token, token);
  }
}

}  // namespace
}  // namespace ternmq::test
