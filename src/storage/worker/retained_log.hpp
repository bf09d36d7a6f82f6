// The retained messages, as a log in which a topic's latest value wins. Writes are appends in any order of topics.
#pragma once
#include <array>
#include <map>
#include <random>
#include <set>

#include "base/containers/hash_index.hpp"
#include "base/containers/slab.hpp"
#include "base/keyed_hash.hpp"
#include "base/varint.hpp"
#include "storage/worker/piece_table.hpp"

namespace ternmq::storage::worker {

// The log is kept in chunks. A chunk that is mostly outdated is deleted, and its live values are appended again.
class RetainedLog : Pinned {
 public:
  RetainedLog(Sql& sql, PieceTable& pieces, std::mt19937_64& random);

  void open();
  void set(const record::Content& content, std::uint64_t pieces);
  void erase(std::string_view topic);
  void write_out();

  // `visit` gets each message's content as its fields, and the key of its pieces.
  template <typename Visit>
  void for_each(Visit visit) {
    write_out();
    for_each_old([&](const Value& value) {
      visit(value.content, value.pieces);
      return true;
    });
    for_each_stored([&](const Value& value, Place place) {
      if (const Topic* const topic = find(name_of(value.topic));
          !value.is_deletion && topic != nullptr && topic->place == place) {
        visit(value.content, value.pieces);
      }
    });
  }

  [[nodiscard]] bool must_sweep() const { return has_old_rows_ || is_due(); }
  [[nodiscard]] bool has_garbage() const { return !by_garbage_.empty(); }
  // Returns the work that it did, in values.
  std::size_t sweep_some();

 private:
  using Name = std::array<std::uint64_t, 2>;  // Two keyed hashes stand for a topic.
  using Place = std::uint64_t;                // A chunk's id, and then 16 bits of offset.

  struct Value {
    using Head = std::array<std::uint8_t, 2 * varint::bytes_max>;
    // What comes before `content` in a chunk.
    Bytes write_head(Head& head) const;

    bool is_deletion = false;
    std::uint64_t pieces = 0;
    std::string_view topic;
    Bytes content;  // For a deletion, only the first field: the topic.
  };
  struct Topic {
    explicit Topic(Id<Topic> its_id, Name its_name) : id(its_id), name(its_name) {}

    // A deletion stays live for as long as the log has an older value of the topic.
    [[nodiscard]] bool counts() const { return is_deleted == 0 || copies > 1; }

    Id<Topic> id;
    Name name;
    Place place = 0;  // These three describe its latest value.
    std::uint32_t size : 31 = 0;
    std::uint32_t is_deleted : 1 = 0;
    std::uint32_t copies = 0;  // How many values the log has.
  };
  struct Chunk {
    std::uint32_t bytes = 0;
    std::uint32_t garbage = 0;

    // The share of garbage, in eighths, rounded up.
    [[nodiscard]] std::uint32_t level() const { return (8 * garbage + bytes - 1) / std::max(bytes, 1U); }
  };

  [[nodiscard]] Name name_of(std::string_view topic) const { return {hashes_[0](topic), hashes_[1](topic)}; }
  [[nodiscard]] Topic* find(const Name& name) const {
    return index_.find(name[0], [&](const Topic& it) { return it.name == name; });
  }

  template <typename Visit>
  void for_each_in(std::uint64_t chunk, Bytes bytes, Visit visit) {
    varint::Reader in(bytes);
    while (!in.empty() && !sql_.failure()) {
      const std::size_t offset = bytes.size() - in.size();
      if (const auto value = read_value(in, offset)) {
        visit(*value, chunk << 16 | offset);
      }
    }
  }
  template <typename Visit>
  void for_each_stored(Visit visit) {
    sql_.each("SELECT id, bytes FROM retained_log", [&](Sql::Row row) {
      for_each_in(row.number(0), row.bytes(1), visit);
      return true;
    });
  }
  // Reads the table `retained` of formats 1 and 2. There the topic is the key, and is not repeated in the content.
  template <typename Visit>
  void for_each_old(Visit visit) {
    const auto take = [&](Sql::Row row) {
      content_.drop_back(content_.size());
      fields::write(content_.extend(fields::size_of(row.bytes(0))), row.bytes(0));
      content_.append(row.bytes(2));
      return visit(Value{.pieces = row.number(1), .topic = to_text(row.bytes(0)), .content = content_.bytes()});
    };
    if (has_old_rows_) {
      sql_.each("SELECT topic, pieces, content FROM retained ORDER BY topic", take);
    }
  }
  [[nodiscard]] std::optional<Value> read_value(varint::Reader& in, std::size_t offset);

  void append(const Value& value);
  // Indexes the value as its topic's latest. Returns the key of the replaced value's pieces.
  std::uint64_t note(const Value& value, Place place);
  void add_garbage(const Topic& topic);
  void change_chunk(std::uint64_t id, Chunk more);
  [[nodiscard]] bool is_due() const;
  std::size_t collect();
  void drop_old_row(std::string_view topic);
  std::size_t move_old_rows();

  Sql& sql_;
  PieceTable& pieces_;
  std::array<KeyedHash, 2> hashes_;
  Slab<Topic> topics_;
  HashIndex<Topic> index_;
  std::size_t deleted_topics_ = 0;
  std::map<Place, std::uint64_t> pieces_at_;
  std::unordered_map<std::uint64_t, Chunk> chunks_;
  std::set<std::pair<std::uint32_t, std::uint64_t>> by_garbage_;  // Levels and ids, without the open chunk.
  std::uint64_t open_id_ = 1;
  Buffer open_;
  bool is_open_written_ = true;
  Buffer content_;
  bool has_old_rows_ = false;  // In the table that formats 1 and 2 had.
};

}  // namespace ternmq::storage::worker
