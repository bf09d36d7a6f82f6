// The tables of messages and queue entries. Most rows are short-lived, so they stay in memory as long as possible.
#pragma once
#include <map>
#include <unordered_set>
#include <vector>

#include "platform/records.hpp"
#include "storage/worker/piece_table.hpp"
#include "storage/worker/queue_tails.hpp"

namespace ternmq::storage::worker {

// An entry from an `Append` stays in QueueTails until a later record refers to it. It then moves here, where entries
// from `Enqueue` start.
class Queues : Pinned {
 public:
  Queues(Sql& sql, PieceTable& pieces, Releases& releases, QueueTails& tails, std::size_t bytes_max)
      : sql_(sql), pieces_(pieces), releases_(releases), tails_(tails), bytes_max_(bytes_max) {}

  void open();
  void set_slice(std::uint64_t bytes) { slice_ = bytes; }
  void set_database_bytes(std::uint64_t bytes) { database_bytes_ = bytes; }

  void add(const record::Message& message, std::uint64_t pieces);
  // False if there is no such unrouted message.
  bool route(record::MessageId id);
  void note_given(record::MessageId id, record::OwnerId owner);
  void add(const record::Enqueue& entry);
  // Returns how many entries it has.
  std::size_t add(const record::Append& append);
  void change(const record::Sent& sent);
  void change(const record::Released& released);
  void change(const record::Dequeue& finish);
  // Call once its row in `owners` is gone, so its entries in memory are never written. The sweep deletes stored ones.
  void end(record::OwnerId owner);
  [[nodiscard]] bool must_sweep() const { return has_ended_owners_ || releases_.has_rows(); }
  // Returns the work that it did, in rows.
  std::size_t sweep_some();

  void write_out();
  void write_out_if_due();
  // An estimate of the page bytes that deletions from `messages` have dirtied in total.
  [[nodiscard]] std::uint64_t deleted_bytes() const { return deleted_bytes_; }
  [[nodiscard]] record::EntryId highest_appended() const { return highest_entry_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  static constexpr std::size_t rows_max = 49'152;
  static constexpr std::size_t changed_references_max = 2048;

  // A list of owners, delta-encoded.
  struct Recipients {
    Buffer list;
    record::OwnerId last = 0;

    void add(record::OwnerId owner) { varint::append(list, varint::step_between(std::exchange(last, owner), owner)); }
  };
  struct Message {
    std::string content;
    std::uint64_t pieces = 0;
    std::uint64_t serial = 0;
    record::OwnerId publisher = 0;
    record::Purpose purpose{};
    bool is_routed = false;
    std::int64_t entries = 0;
    Recipients given;
  };
  struct Entry {
    record::Enqueue queued;  // Without its subscription identifiers.
    std::string subscription_ids;
    mqtt::PacketId packet_id{};
  };
  using Messages = std::unordered_map<record::MessageId, Message>;
  struct KeyHash {
    std::size_t operator()(const EntryKey& key) const noexcept { return key.first * 0x9E3779B97F4A7C15 + key.second; }
  };
  using Entries = std::unordered_map<EntryKey, Entry, KeyHash>;

  // Whether the buffered rows exceed their memory limit, would take long to write, or could dirty a slice of pages.
  [[nodiscard]] bool must_write_out() const {
    return bytes_ > bytes_max_ || messages_.size() + entries_.size() > rows_max ||
           2 * bytes_ + std::min(scattered_bytes_, database_bytes_) > slice_;
  }
  [[nodiscard]] bool has_many_references() const { return changed_references_.size() >= changed_references_max; }
  // Finds an entry in memory, first moving it there if it is in the tails.
  [[nodiscard]] Entries::iterator find(record::OwnerId owner, record::EntryId id);
  void keep(const record::Enqueue& entry);
  [[nodiscard]] Messages::iterator find_message(record::MessageId id);
  [[nodiscard]] bool has_message(record::MessageId id);
  void change_references(record::MessageId id, std::uint64_t size, std::int64_t by);
  void release(record::MessageId id, std::uint64_t size) { change_references(id, size, -1); }
  std::size_t sweep_ended();
  void write_given(record::MessageId id, const Recipients& given);
  // Releases the message of an entry in the table. False if there is no such entry.
  bool release_stored(record::OwnerId owner, record::EntryId id);
  void drop_if_unused(Messages::iterator message);
  void write_entries();
  void write_messages();
  void write_references();

  Sql& sql_;
  PieceTable& pieces_;
  Releases& releases_;
  QueueTails& tails_;
  std::size_t bytes_max_;
  Messages messages_;
  Messages::iterator last_found_ = messages_.end();
  Entries entries_;
  std::map<record::MessageId, std::int64_t> changed_references_;  // Of messages that are in the table.
  std::map<record::MessageId, Recipients> given_;                 // Likewise.
  record::EntryId highest_entry_ = 0;
  std::uint64_t last_serial_ = 0;
  std::size_t bytes_ = 0;
  std::unordered_set<record::OwnerId> owners_;  // Those that got an entry since the last write.
  std::uint64_t scattered_bytes_ = 0;           // An upper bound on the existing pages that writing out dirties.
  std::uint64_t database_bytes_ = 0;
  std::uint64_t deleted_bytes_ = 0;
  std::uint64_t slice_ = 0;
  bool has_ended_owners_ = false;
};

}  // namespace ternmq::storage::worker
