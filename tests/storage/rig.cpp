#include "storage/rig.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>

#include "platform/packed_entries.hpp"
#include "storage/volume/checksum.hpp"

namespace ternmq::test {
namespace {

constexpr record::OwnerId rigs_owner = 1;

std::string topic_of(int item) { return fmt::format("item/{}", item); }

void note(Items& items, std::string_view topic, Bytes payload) {
  const int item = std::stoi(std::string(topic.substr(topic.find('/') + 1)));
  EXPECT_TRUE(to_text(payload) == payload_of(item)) << topic;
  EXPECT_TRUE(items.insert(item).second) << topic << " came twice";
}

template <typename Record>
void collect(Bytes records, record::Pieces& pieces, Items& items) {
  while (const auto raw = record::take(records)) {
    if (const auto piece = raw->as<record::Piece>()) {
      EXPECT_TRUE(pieces.add(*piece));
    } else if (const auto found = raw->as<Record>()) {
      note(items, found->content.topic, pieces.body_of(found->content).value());
    }
  }
}

}  // namespace

Items first_items(int count) {
  Items items;
  while (std::cmp_less(items.size(), count)) {
    items.insert(static_cast<int>(items.size()));
  }
  return items;
}

// Some fill several blocks, so that they can tear.
std::string payload_of(int item) {
  return fmt::format("<payload {}>", item) + std::string(item % 5 == 4 ? 9000 : 40, static_cast<char>('a' + item % 26));
}

void occupy(storage::Volume& volume, storage::FileName file, std::uint64_t left_bytes) {
  while (volume.room().free_bytes > left_bytes) {
    ASSERT_TRUE(volume.write_and_flush(file, volume.span(file).end, std::vector<std::uint8_t>(storage::block_bytes)));
  }
}

void StorageRig::write(LogLevel level, std::string_view line) {
  log.append(line).push_back('\n');
  if (level == LogLevel::error) {
    errors.append(line).push_back('\n');
  }
}

void StorageRig::open() {
  storage.on_wake = [this](ShardIndex) {
    for (const auto& [mark, count] : items_at_) {
      acknowledged = mark <= storage.engine->durable_batch(0) ? count : acknowledged;
    }
  };
  if (const auto opened = storage.open(); !opened) {
    throw std::runtime_error(opened.error().text + "\n" + log);
  }
  state = storage.engine->take_state();
}

void StorageRig::submit(Buffer records, Buffer readings) {
  storage.engine->submit(std::make_unique<StoreBatch>(StoreBatch{
      .mark = ++last_mark_, .is_awaited = true, .state = std::move(records), .readings = std::move(readings)}));
}

void StorageRig::submit_up_to(int count) {
  Buffer records;
  Buffer readings;
  record::append(records, record::Session{.owner = rigs_owner, .key = std::string_view("\0reader", 7)});
  for (; submitted < count; ++submitted) {
    const std::string topic = topic_of(submitted);
    const std::string payload = payload_of(submitted);
    const record::Content content{.topic = topic, .rest = to_bytes(payload)};
    const auto id = static_cast<std::uint64_t>(submitted) + 2;
    const auto size = static_cast<std::uint32_t>(payload.size());
    record::append(records, record::Message{.id = id, .content = content});
    const record::Enqueue entry{.owner = rigs_owner, .entry = id, .message = id, .size = size};
    record::EntryPacker packed;
    packed.add(entry);
    submitted % 3 == 0 ? record::append(records, entry) : record::append(records, record::Append{packed.bytes()});
    record::append(records, record::Retain{id, content});
    record::append(records, record::Routed{id, 1, 1});
    record::append(readings,
                   record::TelemetryRecord{storage.now().stored(), {}, false, size, topic, to_bytes(payload)});
  }
  submit(std::move(records), std::move(readings));
  items_at_[last_mark_] = count;
}

void StorageRig::add_up_to(int count) {
  submit_up_to(count);
  settle();
  EXPECT_EQ(acknowledged, count);
}

void StorageRig::settle() {
  for (int steps = 0; storage.step(); ++steps) {
    TERNMQ_ASSERT(steps < 1'000'000);  // A task is spinning.
  }
}

void StorageRig::advance(Duration span) {
  settle();
  for (const RunTime end = storage.now().run + span; storage.now().run < end; settle()) {
    storage.pass_time(std::min(end, storage.next_deadline()));
  }
}

StoreReply StorageRig::ask(decltype(StoreQuery::what) what) {
  storage.engine->submit(std::make_unique<StoreBatch>(
      StoreBatch{.mark = ++last_mark_, .is_awaited = true, .queries = {StoreQuery{7, std::move(what)}}}));
  settle();
  const std::unique_ptr<StoreReply> reply = storage.engine->take_reply(0);
  if (reply == nullptr) {
    throw std::runtime_error("no reply came\n" + log);
  }
  return std::move(*reply);
}

int StorageRig::run_sql(const std::string& statements) const {
  using storage::block_bytes;
  const auto file = storage::FileName::database;
  const std::uint64_t room = storage.volume->span(file).end;
  const MutableBytes image(static_cast<std::uint8_t*>(sqlite3_malloc64(room)), room);
  EXPECT_TRUE(storage.volume->read(file, 0, image));
  image[18] = image[19] = 1;  // SQLite opens no image that says it has a WAL.
  sqlite3* database = nullptr;
  sqlite3_open(":memory:", &database);
  sqlite3_deserialize(database, "main", image.data(), std::ssize(image), std::ssize(image),
                      SQLITE_DESERIALIZE_FREEONCLOSE);
  int number = 0;
  const auto take = [](void* to, int /*count*/, char** columns, char** /*names*/) {
    *static_cast<int*>(to) = std::stoi(*columns);
    return 0;
  };
  EXPECT_EQ(sqlite3_exec(database, statements.c_str(), take, &number, nullptr), SQLITE_OK) << sqlite3_errmsg(database);
  image[18] = image[19] = 2;
  for (std::size_t page = 0; page < room / block_bytes; ++page) {
    storage::stamp(image.subspan(page * block_bytes, block_bytes), page);
  }
  EXPECT_TRUE(storage.volume->write_and_flush(file, 0, image));
  sqlite3_close(database);
  return number;
}

Items StorageRig::retained() {
  Items items;
  record::Pieces pieces;
  for (const Buffer& chunk : state.chunks) {
    collect<record::Retain>(chunk.bytes(), pieces, items);
  }
  return items;
}

Items StorageRig::queued() {
  Items items;
  record::Pieces pieces;
  for (std::size_t before = SIZE_MAX; std::exchange(before, items.size()) != items.size();) {
    const auto after = static_cast<record::EntryId>(items.empty() ? 0 : *items.rbegin() + 2);
    const StoreReply reply = ask(query::Page{{rigs_owner, after, INT64_MAX}});
    EXPECT_FALSE(reply.failed) << log;
    collect<record::Body>(reply.records.bytes(), pieces, items);
  }
  return items;
}

Items StorageRig::logged(StoredTime from, StoredTime to) {
  Items items;
  std::uint64_t cursor = 0;
  do {
    const StoreReply reply = ask(query::Telemetry{"item/+", from, to, cursor});
    for (Bytes rest = reply.records.bytes(); !rest.empty();) {
      const auto reading = record::take(rest).value().as<record::TelemetryRecord>().value();
      note(items, reading.topic, reading.payload);
    }
    skipped_bytes += reply.damaged_bytes;
    cursor = reply.next;
  } while (cursor != 0);
  return items;
}

void StorageRig::expect_at_least(int count) {
  for (const Items& items : {retained(), queued(), logged()}) {
    EXPECT_GE(items.size(), count);
    EXPECT_TRUE(items == first_items(static_cast<int>(items.size())));
  }
}

}  // namespace ternmq::test
