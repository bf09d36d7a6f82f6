// Random records, queries and power cuts, with the store's queues and retained messages held against plain maps.
#include "base/text.hpp"
#include "platform/packed_entries.hpp"
#include "storage/rig.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

class StoreModel {
 public:
  // A tight disk has little room from the start, and gets larger messages.
  StoreModel(std::uint32_t seed, bool is_tight)
      : random_(seed), memory_(std::size_t{48} * kib << (seed % 3 * 3)), size_factor_(is_tight ? 6 : 1) {
    if (is_tight) {
      disk_ = std::make_unique<SimulatedDisk>(storage::Geometry{.bytes = 192 * mib});
    }
    boot();
    if (is_tight) {
      occupy(*rig_->storage.raw_volume, storage::FileName::envelope, (20 + below(8)) * mib);
      rig_->advance(1s);
    }
  }

  [[nodiscard]] int refusals() const { return refusals_; }

  void step() {
    const auto choice = below(1000);
    if (choice < 400) {
      if (has_room()) {
        publish();
      }
    } else if (choice < 550) {
      fetch(any_owner());
    } else if (choice < 650) {
      touch_any_entry(any_owner());
    } else if (choice < 660) {
      end(any_owner());
    } else if (choice < 690) {
      expire(any_owner());
    } else if (choice < 970) {
      retain();
    } else if (choice < 994) {
      submit();
      rig_->advance(std::chrono::milliseconds{below(1500)});
    } else {
      cut_power();
    }
  }

  void cut_power() {
    submit();
    while (rig_->storage.engine->durable_batch(0) != rig_->last_mark()) {
      std::ignore = rig_->storage.engine->step(storage::Task::committer);
    }
    for (auto steps = below(4); steps > 0; --steps) {
      std::ignore = rig_->storage.engine->step(storage::Task::maintenance);
    }
    for (const std::string_view line : split(rig_->errors, '\n')) {
      EXPECT_TRUE(line.empty() || (size_factor_ > 1 && line.starts_with("storage is full"))) << line;
    }
    boot();
    compare_state();
  }

  void expect_room_back() {
    while (!queues_.empty()) {
      const record::OwnerId owner = queues_.begin()->first;
      while (below(2) == 0 && fetch(owner)) {
      }
      end(owner);
    }
    for (const auto& [topic, payload] : std::exchange(retained_, {})) {
      record::append(records_, record::Unretain{0, topic});
    }
    cut_power();
    rig_->advance(10min);
    EXPECT_EQ(rig_->storage.engine->health(), StoreHealth::well) << rig_->log;
    EXPECT_EQ(rig_->storage.engine->check_everything(), 0) << rig_->log;
    rig_->storage.engine->close();
    for (const char* const table : {"messages", "entries", "blocks", "pieces", "releases", "recipients", "staged"}) {
      EXPECT_EQ(rig_->run_sql(std::string("SELECT count(*) FROM ") + table), 0) << table;
    }
    EXPECT_LT(rig_->run_sql("SELECT count(*) FROM retained_log"), 8);
  }

 private:
  struct Entry {
    record::MessageId message = 0;
    std::uint32_t size = 0;
    StoredTime expires_at = 0;
    std::string subscription_ids;
    bool is_in_flight = false;

    bool operator==(const Entry&) const = default;
  };
  using Queue = std::map<record::EntryId, Entry>;

  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }

  void boot() {
    auto left = disk_->after(all_cuts.at(below(all_cuts.size())), random_);
    rig_ = std::make_unique<StorageRig>(*left, random_());
    disk_ = std::move(left);
    rig_->config.storage.backup_interval_s = 0;
    rig_->storage.worker.memory = memory_;
    rig_->open();
  }

  // As a shard, it waits while storage is behind.
  bool has_room() {
    submit();
    while (rig_->storage.engine->health() == StoreHealth::behind && rig_->storage.step()) {
    }
    const StoreHealth health = rig_->storage.engine->health();
    EXPECT_TRUE(health == StoreHealth::well || health == StoreHealth::full) << rig_->log;
    refusals_ += health == StoreHealth::full ? 1 : 0;
    return health == StoreHealth::well;
  }

  void submit() { rig_->submit(records_.take()); }

  record::OwnerId any_owner() {
    if (queues_.size() < 40) {
      record::append(records_, record::Session{.owner = ++last_id_});
      queues_[last_id_];
    }
    return std::next(queues_.begin(), below(queues_.size()))->first;
  }

  static std::string payload_of(record::MessageId id, std::uint32_t size) {
    return fmt::format("{:{}}", id, size).substr(0, size);
  }

  // The body's start, between the pieces of another that is dropped or left to the next start. Returns its size.
  std::uint32_t stage(Bytes body) {
    const record::BodyId id = ++last_id_;
    const record::BodyId other = ++last_id_;
    for (const std::uint32_t offset : {0U, 3U}) {
      record::append(records_, record::StagedPiece{id, {offset, body.subspan(offset, 3)}});
      record::append(records_, record::StagedPiece{other, {offset, to_bytes("not")}});
    }
    if (below(2) == 0) {
      record::append(records_, record::DropStaged{other});
    }
    record::append(records_, record::UseStaged{id});
    return 6;
  }

  void publish() {
    const std::uint32_t size = 8 + size_factor_ * below(below(20) == 0 || size_factor_ > 1 ? 20'000 : 2000);
    const record::MessageId id = ++last_id_;
    const std::string payload = payload_of(id, size);
    const record::OwnerId only = any_owner();
    const bool is_broadcast = below(3) == 0;
    const StoredTime expires_at = below(3) == 0 ? 1 + below(1000) : 0;
    const record::EntryId entry = ++last_id_;
    const std::uint32_t earlier = below(10) == 0 ? stage(to_bytes(payload)) : 0;
    record::append(
        records_,
        record::Message{.id = id, .content = {.earlier_size = earlier, .rest = to_bytes(payload).subspan(earlier)}});
    record::EntryPacker appended;
    for (auto& [owner, queue] : queues_) {
      if (owner == only || (is_broadcast && below(4) != 0)) {
        const Entry& it = queue[entry] = {id, size, expires_at, below(30) == 0 ? "four" : ""};
        const record::Enqueue queued{
            owner, entry, id, size, size, expires_at, {}, false, to_bytes(it.subscription_ids)};
        below(10) == 0 ? record::append(records_, queued) : appended.add(queued);
      }
    }
    record::append(records_, record::Append{appended.bytes()});
    record::append(records_, record::Routed{id, 1, 1});
  }

  static Entry entry_of(const record::Entry& found) {
    const record::Enqueue& it = found.queued;
    return {it.message, it.size, it.expires_at, std::string(to_text(it.subscription_ids)),
            found.packet_id != mqtt::PacketId{}};
  }

  // Whether there was something.
  bool fetch(record::OwnerId owner) {
    Queue& queue = queues_[owner];
    const record::EntryId after = below(5) == 0 ? below(last_id_) : 0;
    submit();
    const StoreReply reply = rig_->ask(query::Page{{owner, after, INT64_MAX}});
    const auto is_waiting = [](const auto& it) { return !it.second.is_in_flight; };
    auto wanted = std::find_if(queue.upper_bound(after), queue.end(), is_waiting);
    EXPECT_EQ(reply.records.empty(), wanted == queue.end());
    std::vector<record::EntryId> fetched;
    std::string payload;
    record::Pieces pieces;
    for (Bytes rest = reply.records.bytes(); !rest.empty() && !testing::Test::HasFailure();) {
      const record::Raw raw = record::take(rest).value();
      if (const auto piece = raw.as<record::Piece>(); piece && pieces.add(*piece)) {
        continue;
      }
      if (const auto body = raw.as<record::Body>()) {
        payload = to_text(pieces.body_of(body->content).value());
        continue;
      }
      const auto found = raw.as<record::Entry>().value();
      EXPECT_TRUE(wanted != queue.end() && found.queued.entry == wanted->first && entry_of(found) == wanted->second);
      EXPECT_TRUE(std::exchange(payload, "") == payload_of(found.queued.message, found.queued.size));
      fetched.push_back(found.queued.entry);
      wanted = wanted == queue.end() ? wanted : std::find_if(++wanted, queue.end(), is_waiting);
    }
    fetched.resize(std::min<std::size_t>(fetched.size(), below(4) == 0 ? 1000 : below(12)));
    if (below(4) == 0) {  // As the members of a group do.
      std::ranges::shuffle(fetched, random_);
    }
    for (const record::EntryId id : fetched) {
      touch(owner, id);
    }
    return !reply.records.empty();
  }

  void touch(record::OwnerId owner, record::EntryId id) {
    if (below(8) == 0) {
      bool& is_in_flight = queues_[owner][id].is_in_flight;
      is_in_flight = !is_in_flight;
      record::append(records_, record::Sent{owner, id, static_cast<mqtt::PacketId>(is_in_flight ? 1 : 0)});
    } else {
      record::append(records_, record::Dequeue{owner, id});
      queues_[owner].erase(id);
    }
  }

  void touch_any_entry(record::OwnerId owner) {
    const Queue& queue = queues_[owner];
    if (const record::EntryId id = below(last_id_); !queue.contains(id)) {
      record::append(records_, record::Dequeue{owner, id});
    }
    if (!queue.empty()) {
      touch(owner, std::next(queue.begin(), below(queue.size()))->first);
    }
  }

  void end(record::OwnerId owner) {
    record::append(records_, record::End{owner});
    queues_.erase(owner);
  }

  void expire(record::OwnerId owner) {
    const StoredTime now = below(1000);
    submit();
    const StoreReply reply = rig_->ask(query::Expired{{owner, 0, INT64_MAX}, now});
    const auto has_expired = [&](const auto& it) {
      return !it.second.is_in_flight && it.second.expires_at != 0 && it.second.expires_at < now;
    };
    Queue& queue = queues_[owner];
    for (Bytes rest = reply.records.bytes(); !rest.empty();) {
      const record::EntryId id = record::take(rest).value().as<record::Entry>().value().queued.entry;
      EXPECT_TRUE(queue.contains(id) && has_expired(*queue.find(id)));
      record::append(records_, record::Dequeue{owner, id});
      queue.erase(id);
    }
    EXPECT_TRUE(std::ranges::none_of(queue, has_expired));
  }

  void retain() {
    const std::string topic = std::to_string(below(below(2) == 0 ? 10 : 500));
    if (below(4) == 0 || !has_room()) {
      record::append(records_, record::Unretain{0, topic});
      retained_.erase(topic);
      return;
    }
    const Bytes payload =
        to_bytes(retained_[topic] = payload_of(++last_id_, 8 + size_factor_ * size_factor_ * below(1500)));
    const std::uint32_t earlier = below(10) == 0 ? 4 : 0;
    if (earlier != 0) {
      record::append(records_, record::Piece{0, payload.first(earlier)});
    }
    record::append(records_,
                   record::Retain{0, {.topic = topic, .earlier_size = earlier, .rest = payload.subspan(earlier)}});
  }

  void compare_state() {
    using Sums = std::map<record::OwnerId, std::array<std::uint64_t, 3>>;  // Waiting, their size, and in flight.
    Sums sums;
    std::map<std::string, std::string> retained;
    record::Pieces pieces;
    for (const Buffer& chunk : rig_->state.chunks) {
      for (Bytes rest = chunk.bytes(); !rest.empty();) {
        const record::Raw raw = record::take(rest).value();
        if (const auto piece = raw.as<record::Piece>()) {
          EXPECT_TRUE(pieces.add(*piece));
        } else if (const auto it = raw.as<record::Retain>()) {
          EXPECT_TRUE(retained.emplace(it->content.topic, to_text(pieces.body_of(it->content).value())).second);
        } else if (const auto backlog = raw.as<record::Backlog>()) {
          sums[backlog->owner][0] += backlog->count;
          sums[backlog->owner][1] += backlog->size;
        } else if (const auto entry = raw.as<record::Entry>()) {
          ++sums[entry->queued.owner][2];
          EXPECT_TRUE(entry_of(*entry) == queues_.at(entry->queued.owner).at(entry->queued.entry));
        }
      }
    }
    Sums wanted;
    for (const auto& [owner, queue] : queues_) {
      for (const auto& [id, entry] : queue) {
        ++wanted[owner][entry.is_in_flight ? 2 : 0];
        wanted[owner][1] += entry.is_in_flight ? 0 : entry.size;
      }
    }
    EXPECT_EQ(sums, wanted);
    EXPECT_TRUE(retained == retained_);
  }

  std::mt19937 random_;
  std::size_t memory_;
  std::uint32_t size_factor_;
  int refusals_ = 0;
  std::unique_ptr<SimulatedDisk> disk_ = std::make_unique<SimulatedDisk>();
  std::unique_ptr<StorageRig> rig_;
  Buffer records_;
  std::uint64_t last_id_ = 0;
  std::map<record::OwnerId, Queue> queues_;
  std::map<std::string, std::string> retained_;
};

// Returns how many messages found the store full.
int run_model(bool is_tight) {
  int refusals = 0;
  for (std::uint32_t seed = 0; seed < std::max(seed_count(1) / 100, 3U) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    StoreModel model(seed, is_tight);
    for (int step = 0; step < 2000 && !testing::Test::HasFailure(); ++step) {
      model.step();
    }
    model.expect_room_back();
    refusals += model.refusals();
  }
  return refusals;
}

TEST(StorageModel, QueuesAndRetainedMessagesAreThoseOfPlainMaps) { EXPECT_EQ(run_model(false), 0); }

TEST(StorageModel, ADiskThatKeepsFillingLosesNothingAndGetsItsRoomBack) { EXPECT_GT(run_model(true), 0); }

}  // namespace
}  // namespace ternmq::test
