// The storage engine without a broker. Each numbered item is a retained message, a queued one, and a reading.
#pragma once
#include <gtest/gtest.h>

#include <set>

#include "sim/simulated_storage.hpp"

namespace ternmq::test {

using namespace std::chrono_literals;

using Items = std::set<int>;

// 0 to count - 1.
Items first_items(int count);
std::string payload_of(int item);
// Takes whole extents of a disk, so that a test need not fill them.
void occupy(storage::Volume& volume, storage::FileName file, std::uint64_t left_bytes);

class StorageRig final : public LogSink {
 public:
  explicit StorageRig(SimulatedDisk& disk, std::uint64_t seed = 1) : storage(disk, config, *this, seed) {}

  // Fails the test if it does not open.
  void open();
  // Submits items up to `count`, as one batch. `acknowledged` follows as they become durable.
  void submit_up_to(int count);
  void add_up_to(int count);
  void submit(Buffer records, Buffer readings = {});
  [[nodiscard]] BatchSeq last_mark() const { return last_mark_; }
  void settle();
  void advance(Duration span);
  StoreReply ask(decltype(StoreQuery::what) what);

  // On the database of an engine that was closed. Returns the last row's first column.
  [[nodiscard]] int run_sql(const std::string& statements) const;

  // Each checks the payloads too.
  Items retained();
  Items queued();
  Items logged(StoredTime from = 0, StoredTime to = UINT64_MAX);
  // And no item that was never submitted, or without all before it.
  void expect_at_least(int count);

  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return true; }
  void write(LogLevel level, std::string_view line) override;

  config::Config config;
  SimulatedStorage storage;
  StoredState state;
  std::string log;
  std::string errors;
  int submitted = 0;
  int acknowledged = 0;
  std::uint64_t skipped_bytes = 0;

 private:
  BatchSeq last_mark_ = 0;
  std::map<BatchSeq, int> items_at_;
};

}  // namespace ternmq::test
