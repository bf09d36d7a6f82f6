#include "storage/worker/queue_tails.hpp"

#include <algorithm>
#include <numeric>

namespace ternmq::storage::worker {
namespace {

constexpr unsigned generation_shift = 20;
constexpr std::size_t merged_runs_min = 4;

Generation generation_of(Runs::Position position) { return static_cast<Generation>(position >> generation_shift); }
Runs::Position start_of(std::uint64_t generation) { return generation << generation_shift; }

bool differ_only_in_key(const record::Enqueue& a, const record::Enqueue& b) {
  return a.message == b.message && a.size == b.size && a.payload_size == b.payload_size &&
         a.expires_at == b.expires_at && a.qos == b.qos && a.retain == b.retain;
}

void add_garbage(Run& run, std::uint64_t weight) {
  run.garbage = std::min(run.weight, run.garbage + weight);
  run.is_changed = true;
}

// The share of garbage, in sixteenths. A run whose entries were all removed out of order has no weight.
std::uint64_t garbage_level(const Run& run) {
  return run.weight == 0 ? 16 : (16 * run.garbage + run.weight - 1) / run.weight;
}

}  // namespace

bool QueueTails::Liveness::is_queued(EntryKey key) {
  if (!has_garbage_) {
    return true;
  }
  if (key.first != floor_.first) {
    const QueueHead* const head = heads_.find(key.first);
    floor_ = {key.first, head != nullptr ? head->floor : UINT64_MAX};
  }
  return key.second > floor_.second;
}

QueueTails::QueueTails(Sql& sql, Releases& releases, std::size_t memory_bytes)
    : sql_(sql), releases_(releases), memory_bytes_(memory_bytes), runs_(sql, memory_bytes / 32) {}

void QueueTails::open() {
  stored_state_ = {1, 0, 1};
  sql_.each("SELECT next_position, in_snapshot, first_head_row FROM runs_state", [&](Sql::Row row) {
    stored_state_ = {row.number(0), row.number(1), row.number(2)};
    return false;
  });
  next_position_ = stored_state_[0];
  in_snapshot_ = stored_state_[1];
  heads_.open(stored_state_[2]);
  runs_.open();
  if (stored_state_[2] == 0 || next_position_ >= start_of(UINT32_MAX) ||
      next_position_ <= std::max(in_snapshot_, runs_.all.empty() ? 0 : runs_.all.rbegin()->first)) {
    sql_.fail({"the table runs_state does not fit the runs", true});
  }
  for (auto at = runs_.all.upper_bound(in_snapshot_); at != runs_.all.end(); ++at) {
    Runs::Reader reader(sql_, at->second);
    const auto count = [&](const record::Enqueue& entry) {
      if (QueueHead& head = heads_.find_or_add(entry.owner); entry.entry > head.last) {
        head.add(entry, generation_of(at->first));
      }
    };
    heads_.for_each_prefetched([&] { return reader.next(); }, &record::Enqueue::owner, count);
  }
  heads_.forget_empty();
}

// A run is rewritten in one step, so it must be a small part of a slice even after the slice has shrunk.
void QueueTails::set_slice(std::uint64_t bytes) {
  run_bytes_ = std::min<std::uint64_t>({2 * mib, bytes / 16, memory_bytes_ / 48});
}

void QueueTails::write_out() {
  write_run();
  heads_.write_out();
  runs_.write_out();
  if (const std::array state{next_position_, in_snapshot_, heads_.first_row()}; state != stored_state_) {
    sql_.run("INSERT OR REPLACE INTO runs_state VALUES (0, ?, ?, ?)", state[0], state[1], state[2]);
    stored_state_ = state;
  }
}

bool QueueTails::add(const record::Enqueue& entry) {
  if (waiting_bytes() + detail_bytes_ / 4 >= run_bytes_) {
    write_run();
  }
  if (entry.entry == 0) {
    return false;
  }
  QueueHead& head = heads_.find_or_add(entry.owner);
  if (entry.entry <= head.last) {
    return false;
  }
  head.add(entry, generation_of(next_position_));
  if (details_.empty() || !differ_only_in_key(details_.back().entry, entry) ||
      details_.back().subscription_ids != to_text(entry.subscription_ids)) {
    details_.push_back({entry, std::string(to_text(entry.subscription_ids))});
    detail_bytes_ += sizeof(Detail) + 4 * entry.subscription_ids.size();
  }
  waiting_.push_back({key_of(entry), static_cast<std::uint32_t>(details_.size() - 1)});
  return true;
}

// Each owner's entries came in order, so a stable sort by owner is enough. This radix sort takes a third of the time of
// `std::sort`, which was most of a broadcast's cost here.
void QueueTails::sort_by_owner() {
  constexpr unsigned digit_bits = 11;
  constexpr std::size_t digits = 1U << digit_bits;
  if (waiting_.size() < digits) {
    std::ranges::sort(waiting_, {}, &Waiting::key);
    return;
  }
  std::uint64_t varying = 0;
  for (const Waiting& it : waiting_) {
    varying |= it.key.first ^ waiting_.front().key.first;
  }
  sorted_.resize(waiting_.size());
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    varying &= ~(std::uint64_t{digits - 1} << shift);
    const auto digit_of = [&](const Waiting& it) { return (it.key.first >> shift) % digits; };
    std::vector<std::uint32_t> places(digits);
    std::ranges::for_each(waiting_, [&](const Waiting& it) { ++places[digit_of(it)]; });
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    std::ranges::for_each(waiting_, [&](const Waiting& it) { sorted_[places[digit_of(it)]++] = it; });
    waiting_.swap(sorted_);
  }
}

void QueueTails::write_run() {
  if (waiting_.empty()) {
    return;
  }
  sort_by_owner();
  Runs::Writer writer(runs_);
  Liveness liveness(heads_, std::exchange(has_ended_queue_, false));
  for (const Waiting& waiting : waiting_) {
    Detail& detail = details_[waiting.detail];
    std::tie(detail.entry.owner, detail.entry.entry) = waiting.key;
    detail.entry.subscription_ids = to_bytes(detail.subscription_ids);
    liveness.is_queued(waiting.key) ? writer.add(detail.entry) : releases_.add(detail.entry);
  }
  writer.finish(next_position_);
  releases_.write_out();
  waiting_.clear();
  details_.clear();
  detail_bytes_ = 0;
  merge_newest();
}

// Small runs are merged with those of a like size. A generation ends when its runs have half the size of a full one.
void QueueTails::merge_newest() {
  const Generation generation = generation_of(next_position_);
  Runs::Position first = 0;
  std::size_t count = 0;
  std::uint64_t merged_bytes = 0;
  std::uint64_t all_bytes = 0;
  for (auto at = runs_.all.rbegin(); at != runs_.all.rend() && generation_of(at->first) == generation; ++at) {
    if (merged_bytes == all_bytes && (count == 0 || at->second.bytes <= 2 * merged_bytes)) {
      first = at->first;
      merged_bytes += at->second.bytes;
      ++count;
    }
    all_bytes += at->second.bytes;
  }
  const bool ends = all_bytes >= run_bytes_ / 2;
  if (count >= (ends ? 2 : merged_runs_min) && merged_bytes <= 2 * run_bytes_) {
    rewrite(first, runs_.all.rbegin()->first);
  }
  next_position_ = ends ? start_of(generation + std::uint64_t{1}) : next_position_ + 1;
}

std::size_t QueueTails::rewrite(Runs::Position first, Runs::Position last) {
  struct Source {
    Runs::Position position;
    Runs::Reader reader;
    const record::Enqueue* entry;
  };
  std::vector<Source> sources;
  bool has_garbage = false;
  for (auto at = runs_.all.find(first); at != runs_.all.end() && at->first <= last; ++at) {
    sources.push_back({at->first, {sql_, at->second}, nullptr});
    has_garbage |= garbage_level(at->second) != 0;
  }
  std::ranges::for_each(sources, [](Source& it) { it.entry = it.reader.next(); });
  Runs::Writer writer(runs_);
  Liveness liveness(heads_, has_garbage);
  std::size_t count = 0;
  for (;; ++count) {
    Source& least = *std::ranges::min_element(sources, {}, [](const Source& it) {
      return it.entry != nullptr ? key_of(*it.entry) : EntryKey{UINT64_MAX, UINT64_MAX};
    });
    if (least.entry == nullptr) {
      break;
    }
    liveness.is_queued(key_of(*least.entry)) ? writer.add(*least.entry) : releases_.add(*least.entry);
    least.entry = least.reader.next();
  }
  std::ranges::for_each(sources, [&](const Source& it) { runs_.erase(it.position); });
  writer.finish(last);
  releases_.write_out();
  ++version_;
  return count;
}

const record::Enqueue* QueueTails::next(Cursor& cursor) {
  const QueueHead* const head = heads_.find(cursor.owner);
  if (head == nullptr || head->sums.count == 0 || cursor.after >= head->last) {
    return nullptr;
  }
  cursor.after = std::max(cursor.after, head->floor);
  const record::Enqueue* const entry = next_in_runs(cursor, *head);
  if (entry != nullptr || waiting_.empty()) {
    return entry;
  }
  write_run();
  return next_in_runs(cursor, *head);
}

const record::Enqueue* QueueTails::next_in_runs(Cursor& cursor, const QueueHead& head) {
  if (std::exchange(cursor.version, version_) != version_) {
    cursor.reader.reset();
  }
  for (;;) {
    if (!cursor.reader) {
      auto at = runs_.all.lower_bound(std::max(cursor.position, start_of(head.first_generation)));
      const auto is_in_reach = [&] {
        return at != runs_.all.end() && generation_of(at->first) <= head.last_generation;
      };
      while (is_in_reach() && !head.may_be_in(generation_of(at->first))) {
        ++at;
      }
      if (!is_in_reach()) {
        return nullptr;
      }
      cursor.position = at->first;
      cursor.reader = runs_.seek(at->second, {cursor.owner, cursor.after + 1});
      ++cursor.runs_read;
    }
    const record::Enqueue* entry = nullptr;
    while ((entry = cursor.reader->next()) != nullptr && key_of(*entry) <= EntryKey{cursor.owner, cursor.after}) {
    }
    if (entry != nullptr && entry->owner == cursor.owner) {
      cursor.after = entry->entry;
      return entry;
    }
    cursor.reader.reset();
    ++cursor.position;
  }
}

void QueueTails::note_fetched(EntryKey key) {
  if (QueueHead* const head = heads_.find(key.first)) {
    head->fetched = key.second & ((std::uint64_t{1} << 62) - 1);
  }
}

bool QueueTails::may_expire(record::OwnerId owner) const {
  const QueueHead* const head = heads_.find(owner);
  return head != nullptr && head->sums.first_expiry != 0;
}

void QueueTails::take(EntryKey key, const Taker& taker) {
  const auto [owner, id] = key;
  QueueHead* const head = heads_.find(owner);
  if (head == nullptr || id > head->last) {
    return;
  }
  while (head->floor < id) {
    if (front_.owner != owner || front_.after != head->floor) {
      front_ = {owner, head->floor};
    }
    const record::Enqueue* const entry = next(front_);
    if (entry == nullptr || entry->entry > id) {
      return;
    }
    if (entry->entry < id && id > head->fetched) {
      take_out_of_order(*head, id, taker);
      return;
    }
    add_garbage(runs_.all[front_.position], weight_of(*entry));
    head->floor = entry->entry;
    head->first_generation = generation_of(front_.position);
    head->subtract(*entry);
    heads_.note_changed(*head);
    taker(*entry, false);
  }
}

// Removes an entry from the middle of a queue, as when a message expires behind one that does not.
void QueueTails::take_out_of_order(QueueHead& head, record::EntryId id, const Taker& taker) {
  Cursor& cursor = out_of_order_;
  if (cursor.owner != head.sums.owner || cursor.after >= id) {
    cursor = {head.sums.owner};
  }
  cursor.after = id - 1;
  if (const record::Enqueue* const entry = next(cursor); entry != nullptr && entry->entry == id && cursor.reader) {
    runs_.erase_entry(runs_.all[cursor.position], cursor.reader->block(), key_of(*entry));
    front_ = {};
    head.subtract(*entry);
    heads_.note_changed(head);
    taker(*entry, true);
  }
}

void QueueTails::end(record::OwnerId owner) {
  QueueHead* const head = heads_.find(owner);
  if (head == nullptr || head->sums.count == 0) {
    return;
  }
  std::vector<Run*> its_runs;
  for (auto at = runs_.all.lower_bound(start_of(head->first_generation));
       at != runs_.all.end() && generation_of(at->first) <= head->last_generation; ++at) {
    if (head->may_be_in(generation_of(at->first))) {
      its_runs.push_back(&at->second);
    }
  }
  const std::uint64_t weight = head->sums.size + head->sums.count * weight_of({});
  for (Run* const run : its_runs) {
    add_garbage(*run, weight / its_runs.size() + 1);
    run->is_estimate = true;
  }
  has_ended_queue_ = true;
  head->clear();
  heads_.note_changed(*head);
}

void QueueTails::visit_sums(std::span<const record::OwnerId> owners,
                            const std::function<void(const record::Backlog&)>& visit) {
  auto next = owners.begin();
  heads_.for_each_prefetched([&] { return next != owners.end() ? &*next++ : nullptr; }, std::identity{},
                             [&](record::OwnerId owner) {
                               if (QueueHead* const head = heads_.find(owner);
                                   head != nullptr && head->sums.count != 0) {
                                 head->has_owner = 1;
                                 visit(head->sums);
                               }
                             });
  heads_.for_each([&](const QueueHead& head) {
    if (head.has_owner == 0) {
      end(head.sums.owner);
    }
  });
}

std::optional<Runs::Position> QueueTails::most_garbage() const {
  const auto most = std::ranges::max_element(runs_.all, {}, [](const auto& it) { return garbage_level(it.second); });
  return most != runs_.all.end() && garbage_level(most->second) != 0 ? std::optional{most->first} : std::nullopt;
}

bool QueueTails::has_garbage() const { return most_garbage().has_value(); }

bool QueueTails::has_estimate() const {
  return std::ranges::any_of(runs_.all, [](const auto& it) { return it.second.is_estimate; });
}

bool QueueTails::is_run_due() const {
  return std::ranges::any_of(runs_.all, [](const auto& it) { return garbage_level(it.second) > 8; });
}

// Snapshots bound what startup reads by the number of queues, whatever their lengths.
bool QueueTails::is_snapshot_due() const {
  std::uint64_t bytes = heads_.log_bytes();
  for (auto at = runs_.all.upper_bound(in_snapshot_); at != runs_.all.end(); ++at) {
    bytes += at->second.bytes;
  }
  return bytes > 2 * heads_.snapshot_bytes() + run_bytes_;
}

bool QueueTails::must_sweep() const {
  return heads_.is_in_snapshot() || heads_.has_old_rows() || is_snapshot_due() || is_run_due();
}

std::size_t QueueTails::sweep_some() {
  if (heads_.has_old_rows()) {
    heads_.delete_old_row();
    return 512;
  }
  if (!heads_.is_in_snapshot() && is_snapshot_due()) {
    write_run();
    in_next_snapshot_ = next_position_ - 1;
    heads_.begin_snapshot();
  }
  if (heads_.is_in_snapshot()) {
    const std::size_t count = heads_.continue_snapshot();
    in_snapshot_ = heads_.is_in_snapshot() ? in_snapshot_ : in_next_snapshot_;
    return count + 1;
  }
  const std::optional<Runs::Position> position = most_garbage();
  return (position ? rewrite(*position, *position) : 0) + 1;
}

void QueueTails::recount_one() {
  const auto at = std::ranges::find_if(runs_.all, [](const auto& it) { return it.second.is_estimate; });
  if (at == runs_.all.end()) {
    return;
  }
  Run& run = at->second;
  Runs::Reader reader(sql_, run);
  Liveness liveness(heads_, true);
  run.garbage = 0;
  run.is_estimate = false;
  run.is_changed = true;
  while (const record::Enqueue* const entry = reader.next()) {
    add_garbage(run, liveness.is_queued(key_of(*entry)) ? 0 : weight_of(*entry));
  }
}

}  // namespace ternmq::storage::worker
