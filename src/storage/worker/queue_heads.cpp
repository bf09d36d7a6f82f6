#include "storage/worker/queue_heads.hpp"

#include "base/varint.hpp"

namespace ternmq::storage::worker {
namespace {

constexpr std::size_t heads_row_bytes = 16 * kib;

}  // namespace

void QueueHead::add(const record::Enqueue& entry, Generation generation) {
  if (sums.count++ == 0) {
    floor = entry.entry - 1;
    first_generation = generation;
  }
  sums.size += entry.size;
  sums.payload_size += entry.payload_size;
  if (entry.expires_at != 0 && (sums.first_expiry == 0 || entry.expires_at < sums.first_expiry)) {
    sums.first_expiry = entry.expires_at;
  }
  last = entry.entry;
  last_generation = generation;
  generations[generation / 64 % 2] |= std::uint64_t{1} << (generation % 64);
}

void QueueHead::subtract(const record::Enqueue& entry) {
  sums.size -= entry.size;
  sums.payload_size -= entry.payload_size;
  if (--sums.count == 0) {
    clear();
  }
}

void QueueHead::clear() {
  sums = {sums.owner};
  floor = last;
  generations = {};
}

void QueueHeads::open(std::uint64_t first_row) {
  next_row_ = first_row_ = first_row;
  has_old_rows_ = sql_.number("SELECT 1 FROM heads WHERE id < ?", first_row).has_value();
  const auto take = [&](Sql::Row row) {
    next_row_ = row.number(0) + 1;
    log_bytes_ += row.bytes(1).size();
    varint::Reader in(row.bytes(1));
    for (record::OwnerId owner = 0; !in.empty();) {
      QueueHead& head = find_or_add(owner = varint::after_step(owner, in.next()));
      head.sums = {owner, in.next(), in.next(), in.next(), in.next()};
      head.floor = in.next();
      head.last = head.floor + in.next();
      head.first_generation = static_cast<Generation>(in.next());
      head.last_generation = static_cast<Generation>(in.next());
      head.generations = {in.next(), in.next()};
    }
    if (in.has_failed()) {
      sql_.fail({"a row of the queues' heads is cut short", true});
    }
    return true;
  };
  sql_.each("SELECT id, list FROM heads WHERE id >= ?", take, first_row);
}

QueueHead& QueueHeads::find_or_add(record::OwnerId owner) {
  QueueHead* head = find(owner);
  if (head == nullptr) {
    head = &heads_.create(owner);
    index_.insert(hash_of(owner), *head);
  }
  return *head;
}

void QueueHeads::forget(QueueHead& head) {
  index_.erase(hash_of(head.sums.owner), head);
  heads_.destroy(head.id);
}

void QueueHeads::forget_empty() {
  for_each([&](QueueHead& head) {
    if (head.sums.count == 0) {
      forget(head);
    }
  });
}

void QueueHeads::note_changed(QueueHead& head) {
  if (head.is_changed == 0) {
    head.is_changed = 1;
    changed_.push_back(&head);
  }
}

void QueueHeads::pack(const QueueHead& head) {
  const record::Backlog& sums = head.sums;
  varint::append(row_, varint::step_between(std::exchange(last_in_row_, sums.owner), sums.owner), sums.count, sums.size,
                 sums.payload_size, sums.first_expiry, head.floor, head.last - head.floor, head.first_generation,
                 head.last_generation, head.generations[0], head.generations[1]);
  if (row_.size() >= heads_row_bytes) {
    end_row();
  }
}

void QueueHeads::end_row() {
  if (!row_.empty()) {
    sql_.run("INSERT INTO heads VALUES (?, ?)", next_row_++, row_.bytes());
    log_bytes_ += row_.size();
    row_.drop_back(row_.size());
    last_in_row_ = 0;
  }
}

void QueueHeads::write_out() {
  for (QueueHead* const head : std::exchange(changed_, {})) {
    head->is_changed = 0;
    pack(*head);
    if (head->sums.count == 0) {
      forget(*head);
    }
  }
  end_row();
}

void QueueHeads::begin_snapshot() {
  write_out();
  snapshot_row_ = next_row_;
  bytes_before_snapshot_ = log_bytes_;
  next_slot_ = 0;
}

std::size_t QueueHeads::continue_snapshot() {
  const std::uint32_t first = next_slot_;
  for (const std::uint64_t row = next_row_; next_slot_ < heads_.capacity() && next_row_ == row; ++next_slot_) {
    if (const QueueHead* const head = heads_.at(next_slot_)) {
      pack(*head);
    }
  }
  if (next_slot_ == heads_.capacity()) {
    end_row();
    first_row_ = std::exchange(snapshot_row_, 0);
    log_bytes_ -= bytes_before_snapshot_;
    has_old_rows_ = true;
  }
  return next_slot_ - first;
}

void QueueHeads::delete_old_row() {
  has_old_rows_ = sql_.run("DELETE FROM heads WHERE id = (SELECT id FROM heads WHERE id < ? LIMIT 1)", first_row_);
}

}  // namespace ternmq::storage::worker
