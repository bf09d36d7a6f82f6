#include "storage/worker/runs.hpp"

#include <algorithm>

namespace ternmq::storage::worker {
namespace {

// With one more entry, a block still fits its page.
constexpr std::size_t full_block_bytes = 3980;

void read_block(Sql& sql, std::uint64_t block, std::vector<std::uint8_t>& bytes) {
  if (!sql.copy("SELECT entries FROM blocks WHERE id = ?", bytes, block)) {
    sql.fail({"a block of a queue is missing", true});
  }
}

}  // namespace

const record::Enqueue* Runs::Reader::next_from_next_block() {
  const record::Enqueue* entry = nullptr;
  while (entry == nullptr && !unpacker_.has_failed() && next_block_ < end_block_ && !sql_->failure()) {
    read_block(*sql_, next_block_++, bytes_);
    unpacker_ = record::EntryUnpacker(bytes_);
    entry = unpacker_.next();
  }
  if (unpacker_.has_failed()) {
    sql_->fail({"a block of a queue is cut short", true});
  }
  return entry;
}

Runs::Writer::Writer(Runs& runs)
    : runs_(runs), run_{.first_block = runs.sql_.number("SELECT max(id) FROM blocks").value_or(0) + 1} {}

void Runs::Writer::add(const record::Enqueue& entry) {
  if (block_.bytes().empty()) {
    fences_.add({.owner = entry.owner, .entry = entry.entry});
  }
  block_.add(entry);
  run_.weight += weight_of(entry);
  if (block_.bytes().size() >= full_block_bytes) {
    end_block();
  }
}

void Runs::Writer::end_block() {
  if (!block_.bytes().empty()) {
    runs_.sql_.run("INSERT INTO blocks VALUES (?, ?)", run_.first_block + run_.blocks++, block_.bytes());
    run_.bytes += block_.bytes().size();
    block_.start_over();
  }
}

void Runs::Writer::finish(Position position) {
  end_block();
  if (run_.blocks != 0) {
    runs_.sql_.run("INSERT INTO blocks VALUES (?, ?)", run_.first_block + run_.blocks, fences_.bytes());
    run_.is_changed = true;
    runs_.all[position] = std::move(run_);
  }
}

void Runs::open() {
  sql_.each("SELECT * FROM runs", [&](Sql::Row row) {
    all[row.number(0)] = {row.number(1), row.number(2), row.number(3),
                          row.number(4), row.number(5), row.number(6) != 0};
    return true;
  });
}

void Runs::write_out() {
  for (auto& [position, run] : all) {
    if (std::exchange(run.is_changed, false)) {
      sql_.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", position, run.first_block, run.blocks,
               run.bytes, run.weight, run.garbage, run.is_estimate);
    }
  }
}

Runs::Reader Runs::seek(Run& run, EntryKey key) {
  if (run.fences.empty() && run.blocks > 1) {
    if (fence_bytes_ > fence_bytes_max_) {
      std::ranges::for_each(all, [](auto& it) { it.second.fences = std::vector<EntryKey>(); });
      fence_bytes_ = 0;
    }
    Reader fences(sql_, {.first_block = run.first_block + run.blocks, .blocks = 1});
    while (const record::Enqueue* const fence = fences.next()) {
      run.fences.push_back(key_of(*fence));
    }
    fence_bytes_ += run.fences.capacity() * sizeof(EntryKey);
  }
  const auto blocks_before = std::ranges::upper_bound(run.fences, key) - run.fences.begin();
  return {sql_, run, static_cast<std::uint64_t>(std::max<std::ptrdiff_t>(blocks_before, 1) - 1)};
}

void Runs::erase_entry(Run& run, std::uint64_t block, EntryKey key) {
  Reader old(sql_, {.first_block = block, .blocks = 1});
  record::EntryPacker kept;
  while (const record::Enqueue* const entry = old.next()) {
    if (key_of(*entry) != key) {
      kept.add(*entry);
    } else {
      run.weight -= std::min(run.weight, weight_of(*entry));
      run.is_changed = true;
    }
  }
  sql_.run("UPDATE blocks SET entries = ?2 WHERE id = ?1", block, kept.bytes());
}

void Runs::erase(Position position) {
  const Run run = std::move(all.extract(position).mapped());
  sql_.run("DELETE FROM blocks WHERE id BETWEEN ? AND ?", run.first_block, run.first_block + run.blocks);
  sql_.run("DELETE FROM runs WHERE position = ?", position);
}

}  // namespace ternmq::storage::worker
