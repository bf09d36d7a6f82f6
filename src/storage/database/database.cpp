#include "storage/database/database.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

using protocol::Head;
using protocol::Opcode;
using Cause = Fault::Cause;

constexpr std::uint64_t lock_page = 1024 * mib / block_bytes;
// A checkpoint can write a page beyond the file's end before those in between.
constexpr std::uint64_t past_end_bytes_max = 64 * mib;
constexpr std::uint64_t reply_bytes_max = 8 * mib;
constexpr std::size_t expired_reply_bytes = 128 * kib;

std::unexpected<Fault> worker_fault(std::string_view what) {
  return fail(fmt::format("the database worker {}", what), Cause::worker);
}

}  // namespace

Outcome<> check_pages(Bytes pages, std::uint64_t first, FileName file) {
  for (std::uint64_t page = first; !pages.empty(); ++page, pages = pages.subspan(block_bytes)) {
    if (page != lock_page && !has_stamp(pages.first(block_bytes), page)) {
      return fail(fmt::format("page {} of the file {} has a wrong checksum", page + 1, name_of(file)), Cause::damaged);
    }
  }
  return {};
}

Outcome<> reset_wal(Volume& volume) {
  TERNMQ_TRY(volume.write_and_flush(FileName::wal, 0, std::vector<std::uint8_t>(block_bytes)));
  return volume.keep(FileName::wal, {0, block_bytes});
}

// SQLite's format: a header with two salts, and then frames, whose heads have those salts too.
Outcome<> trim_wal(Volume& volume) {
  constexpr std::size_t header_bytes = 32;
  constexpr std::size_t head_bytes = 24;
  struct WalHeader {
    std::uint64_t format = 0;
    std::uint64_t page_size_and_sequence = 0;
    std::uint64_t salts = 0;
  } header;
  struct WalFrameHead {
    std::uint32_t page = 0;
    std::uint32_t pages_at_commit = 0;  // 0 unless the frame ends a transaction.
    std::uint64_t salts = 0;
  } head;
  std::vector<std::uint8_t> blocks(2 * block_bytes);
  TERNMQ_TRY(volume.read(FileName::wal, 0, blocks));
  std::memcpy(&header, blocks.data(), sizeof(header));
  std::uint64_t needed = block_bytes;
  const std::uint64_t end = header.format == 0 ? 0 : volume.span(FileName::wal).end;
  for (std::uint64_t at = header_bytes; at < end; at += head_bytes + block_bytes) {
    TERNMQ_TRY(volume.read(FileName::wal, at - at % block_bytes, blocks));
    std::memcpy(&head, &blocks[at % block_bytes], sizeof(head));
    if (head.salts != header.salts) {
      break;
    }
    needed = head.pages_at_commit != 0 ? at + head_bytes + block_bytes : needed;
  }
  return volume.keep(FileName::wal, {0, needed});
}

Outcome<Head> Database::take_turn(Duration& time_left) {
  const RunTime start = host_.now().run;
  const WorkerLink::Turn turn = time_left > Duration{} ? link_.exchange(time_left) : WorkerLink::Turn::timed_out;
  time_left -= host_.now().run - start;
  if (turn != WorkerLink::Turn::returned) {
    return worker_fault(turn == WorkerLink::Turn::crashed ? "crashed" : "took over 30 seconds for one call");
  }
  const Bytes window = link_.window();
  Bytes front = window;
  Head head;
  if (!fields::read(front, head) || head.size > protocol::payload_bytes_max) {
    return worker_fault("sent a message larger than its shared memory");
  }
  const Bytes payload = window.subspan(protocol::head_bytes, head.size);
  payload_.assign(payload.begin(), payload.end());
  return head;
}

bool Database::is_allowed(const Head& request, Opcode call) {
  if (request.file != FileName::database && request.file != FileName::wal) {
    return false;
  }
  const bool is_aligned =
      request.offset % block_bytes == 0 && request.wanted % block_bytes == 0 && request.size % block_bytes == 0;
  // Backups and the scrubber rely on the database file not changing between checkpoints.
  const bool may_write =
      request.file == FileName::wal || call == Opcode::checkpoint || (call == Opcode::open && is_new_);
  return is_aligned && request.wanted <= protocol::payload_bytes_max &&
         (request.opcode != Opcode::write || may_write) &&
         request.offset <= volume_.span(request.file).end + past_end_bytes_max;
}

// These calls may read the whole store, so each I/O request restarts their timeout, up to this many times.
std::uint64_t Database::untimed_reads_of(Opcode opcode) const {
  const bool reads_all = opcode == Opcode::open || opcode == Opcode::load || opcode == Opcode::verify;
  return reads_all ? 16 * (volume_.span(FileName::database).end + volume_.span(FileName::wal).end) / block_bytes : 0;
}

Outcome<Bytes> Database::call(Opcode opcode, Bytes payload, Results* results) {
  protocol::put(link_.window(), {opcode, {}, room_.slice_bytes()}, payload);
  std::optional<Fault> disk_fault;
  std::uint64_t reads_left = untimed_reads_of(opcode);
  for (Duration time_left = worker_call_limit;;) {
    const auto head = take_turn(time_left);
    TERNMQ_TRY(head);
    if (head->opcode == Opcode::done) {
      return Bytes(payload_);
    }
    if (head->opcode == Opcode::failed || head->opcode == Opcode::damaged) {
      return std::unexpected(
          disk_fault.value_or(Fault{"SQLite says " + quote(to_text(payload_)),
                                    head->opcode == Opcode::damaged ? Cause::damaged : Cause::worker}));
    }
    Outcome<> served;
    if (head->opcode == Opcode::emit && results != nullptr && head->size != 0 && head->size <= results->room) {
      results->room -= head->size;
      results->chunks.emplace_back().append(payload_);
      payload_.clear();
    } else if (head->opcode >= Opcode::read && head->opcode <= Opcode::size && is_allowed(*head, opcode)) {
      served = serve(*head);
    } else {
      return worker_fault("made a forbidden request");
    }
    if (reads_left != 0) {
      --reads_left;
      time_left = worker_call_limit;
    }
    if (!served) {
      disk_fault = served.error();
      payload_.clear();
    }
    protocol::put(link_.window(), {served ? Opcode::done : Opcode::failed}, payload_);
  }
}

template <typename Result>
Outcome<Result> Database::call_for(Opcode opcode, Bytes payload, Results* results) {
  const auto bytes = call(opcode, payload, results);
  TERNMQ_TRY(bytes);
  const auto result = protocol::decode<Result>(*bytes);
  return result ? Outcome<Result>(*result) : worker_fault("gave an answer of the wrong size");
}

Outcome<> Database::serve(const Head& request) {
  if (request.opcode == Opcode::read) {
    return read(request);
  }
  if (request.opcode == Opcode::write) {
    return write(request);
  }
  if (request.opcode == Opcode::size) {
    payload_ = protocol::encode(volume_.span(request.file).end);
    return {};
  }
  payload_.clear();
  return request.file == FileName::wal ? flush_wal() : volume_.flush(request.file);
}

// The worker reads ahead, so a bad block only shortens the reply. The read fails only if the first block is bad.
Outcome<> Database::read(const Head& request) {
  payload_.resize(request.wanted);
  TERNMQ_TRY(volume_.read(request.file, request.offset, payload_));
  for (std::size_t at = 0; at < payload_.size(); at += block_bytes) {
    const Bytes block = Bytes(payload_).subspan(at, block_bytes);
    const std::uint64_t number = (request.offset + at) / block_bytes;
    Outcome<> sound;
    if (request.file == FileName::database) {
      sound = check_pages(block, number, request.file);
    } else {
      wal_crcs_.resize(std::max<std::size_t>(wal_crcs_.size(), number + 1));
      const std::uint32_t crc = crc_of(block);
      if (wal_crcs_[number] != 0 && wal_crcs_[number] != crc) {
        sound = fail(fmt::format("block {} of the file wal has a wrong checksum", number), Cause::damaged);
      } else if (request.offset + at < wal_end_ || wal_end_ == 0) {
        wal_crcs_[number] = crc;
      }
    }
    if (!sound) {
      payload_.resize(at);
      return at == 0 ? sound : Outcome<>{};
    }
  }
  return {};
}

Outcome<> Database::write(const Head& request) {
  if (request.file == FileName::database && before_writing) {
    before_writing({request.offset / block_bytes, (request.offset + payload_.size()) / block_bytes});
  }
  for (std::size_t at = 0; at < payload_.size(); at += block_bytes) {
    const MutableBytes block = MutableBytes(payload_).subspan(at, block_bytes);
    const std::uint64_t number = (request.offset + at) / block_bytes;
    if (request.file == FileName::database) {
      stamp(block, number);
    } else {
      wal_crcs_.resize(std::max<std::size_t>(wal_crcs_.size(), number + 1));
      wal_crcs_[number] = crc_of(block);
      wal_end_ = std::max(wal_end_, (number + 1) * block_bytes);
    }
  }
  const Outcome<> written = volume_.write(request.file, request.offset, payload_);
  payload_.clear();
  return written;
}

// A checkpoint starts with this, because only a durable WAL can repair an interrupted checkpoint.
Outcome<> Database::flush_wal() {
  const Span seen{0, std::min(wal_crcs_.size() * block_bytes, volume_.span(FileName::wal).end)};
  const Outcome<> flushed = volume_.write_again(FileName::wal, wal_is_unsure_ ? seen : Span{});
  wal_is_unsure_ = !flushed;
  return flushed;
}

Outcome<protocol::Progress> Database::open(bool is_new) {
  if (is_new) {
    TERNMQ_TRY(reset_wal(volume_));
  }
  wal_is_unsure_ = !is_new;
  wal_crcs_.clear();
  wal_end_ = 0;
  usage_ = {};
  is_new_ = is_new;
  TERNMQ_TRY(link_.restart());
  protocol::Opening opening{is_new, link_.memory_bytes()};
  host_.fill_random({reinterpret_cast<std::uint8_t*>(&opening.seed), sizeof(opening.seed)});
  const auto progress = call_for<protocol::Progress>(Opcode::open, protocol::encode(opening));
  if (progress && (!is_possible_position(progress->applied) || !is_possible_position(progress->readings_from) ||
                   progress->readings_from > progress->applied)) {
    return worker_fault("reported an invalid journal position");
  }
  return progress;
}

Outcome<> Database::change(Opcode opcode, Bytes payload) {
  const auto usage = call_for<protocol::Usage>(opcode, payload);
  TERNMQ_TRY(usage);
  if (usage->free_pages > usage->pages || usage->taken_bytes > payload.size() ||
      (opcode == Opcode::apply && usage->taken_bytes == 0 && !payload.empty())) {
    return worker_fault("reported an invalid size");
  }
  usage_ = *usage;
  return {};
}

Outcome<> Database::apply(Bytes records) { return change(Opcode::apply, records); }

Outcome<> Database::sweep(protocol::Sweep sweep) { return change(Opcode::sweep, protocol::encode(sweep)); }

Outcome<> Database::commit(const protocol::Progress& progress) {
  return change(Opcode::commit, protocol::encode(progress));
}

Outcome<> Database::verify() {
  TERNMQ_TRY(call(Opcode::verify, {}));
  return {};
}

Outcome<> Database::checkpoint(std::uint32_t vacuum_pages) {
  TERNMQ_TRY(change(Opcode::checkpoint, protocol::encode(vacuum_pages)));
  const std::uint64_t bytes = std::uint64_t{usage_.pages} * block_bytes;
  if (bytes == 0 || bytes > volume_.span(FileName::database).end) {
    return worker_fault("reported more pages than the database has");
  }
  wal_end_ = 0;
  wal_crcs_.clear();
  TERNMQ_TRY(volume_.keep(FileName::database, {0, bytes}));
  return volume_.keep(FileName::wal, {0, std::min<std::uint64_t>(2 * segment_bytes, 2 * room_.slice_bytes())});
}

Outcome<StoredState> Database::load() {
  Results results{.room = 8 * (volume_.span(FileName::database).end + volume_.span(FileName::wal).end) + 64 * mib};
  const auto highest_id = call_for<std::uint64_t>(Opcode::load, {}, &results);
  TERNMQ_TRY(highest_id);
  if (*highest_id >= std::uint64_t{1} << 62) {
    return worker_fault("reported an id that is too high");
  }
  return StoredState{std::move(results.chunks), *highest_id};
}

Outcome<protocol::Scan> Database::ask(Opcode opcode, Bytes payload, StoreReply& reply) {
  Results results{.room = reply_bytes_max};
  const auto scan = call_for<protocol::Scan>(opcode, payload, &results);
  TERNMQ_TRY(scan);
  reply.records.reserve(reply_bytes_max - results.room);
  for (Buffer& chunk : results.chunks) {
    reply.records.append(chunk.take().bytes());
  }
  return scan;
}

Outcome<> Database::answer(const query::Page& page, StoreReply& reply) {
  TERNMQ_TRY(ask(Opcode::page, protocol::encode(page), reply));
  return {};
}

Outcome<> Database::answer(const query::Pieces& pieces, StoreReply& reply) {
  TERNMQ_TRY(ask(Opcode::pieces, protocol::encode(pieces), reply));
  return {};
}

Outcome<bool> Database::answer(query::Expired& expired, StoreReply& reply) {
  const auto scan = ask(Opcode::expired, protocol::encode(expired), reply);
  TERNMQ_TRY(scan);
  if (scan->next_expiry != 0 && (reply.next == 0 || scan->next_expiry < reply.next)) {
    reply.next = scan->next_expiry;
  }
  if (scan->paused_after <= expired.range.after || scan->paused_after >= expired.range.last) {
    return true;
  }
  if (reply.records.size() >= expired_reply_bytes) {
    reply.next = expired.now - 1;  // The rest may have expired too.
    return true;
  }
  expired.range.after = scan->paused_after;
  return false;
}

}  // namespace ternmq::storage
