#include "storage/database/backup_stream.hpp"

#include "storage/database/database.hpp"

namespace ternmq::storage {
namespace {

// A chunk is this header, any number of ChunkParts, a ChunkEnd, and a checksum of all those.
struct ChunkHead {
  std::uint64_t magic = magic_of("tmqchunk");
  std::uint32_t version = store_version;
  std::uint64_t number = 0;
  static auto fields(auto& it) { return std::tie(it.magic, it.version, it.number); }
};

struct ChunkPart {
  FileName file{};
  std::uint64_t offset = 0;
  Bytes bytes;
  static auto fields(auto& it) { return std::tie(it.file, it.offset, it.bytes); }
};

struct ChunkEnd {
  std::uint64_t damaged_bytes = 0;
  bool is_last = false;
  static auto fields(auto& it) { return std::tie(it.damaged_bytes, it.is_last); }
};

constexpr std::size_t chunk_blocks_bytes = 256 * kib;
static_assert(chunk_blocks_bytes + block_bytes <= query::Backup::chunk_bytes_max, "the rest is for the heads");

template <typename T>
void append_fields(Buffer& out, const T& value) {
  fields::write(out.extend(fields::size_of(value)), value);
}

}  // namespace

BackupSender::BackupSender(Volume& volume, const BackupHead& head)
    : volume_(volume),
      head_(head),
      history_{volume, FileName::telemetry, head.salt},
      left_(head.pages),
      history_left_{head.history_begin, head.history_end} {}

std::uint64_t BackupSender::history_needed_from() const {
  return history_left_.empty() ? UINT64_MAX : history_left_.begin / segment_bytes * segment_bytes;
}

Outcome<> BackupSender::read_pages(Span pages, std::vector<std::uint8_t>& out) {
  out.resize(pages.size() * block_bytes);
  TERNMQ_TRY(volume_.read(FileName::database, pages.begin * block_bytes, out));
  return check_pages(out, pages.begin, FileName::database);
}

void BackupSender::preserve(Span pages) {
  std::vector<std::uint8_t> bytes;
  for (Span run; preserving_ && !(run = left_.take_among(pages)).empty(); preserved_.end += bytes.size()) {
    preserving_ = read_pages(run, bytes);
    preserving_ = preserving_ ? volume_.write(FileName::preserved, preserved_.end, bytes) : preserving_;
    is_preserved_flushed_ = false;
  }
}

Outcome<> BackupSender::load_preserved_page() {
  if (!std::exchange(is_preserved_flushed_, true)) {  // Only a flush reveals a failed write.
    TERNMQ_TRY(volume_.flush(FileName::preserved));
  }
  held_.resize(block_bytes);
  TERNMQ_TRY(volume_.read(FileName::preserved, preserved_.begin, held_));
  Bytes its_stamp = Bytes(held_).last(stamp_bytes);
  std::uint32_t page = 0;
  if (!fields::read(its_stamp, page) || !has_stamp(held_, page)) {
    return fail("a page in the file preserved has a wrong checksum");
  }
  held_offset_ = Pages{volume_, held_file_}.offset_of(page);
  preserved_.begin += block_bytes;
  return preserved_.begin % segment_bytes == 0 ? volume_.keep(FileName::preserved, {preserved_.begin, UINT64_MAX})
                                               : Outcome<>{};
}

// Frame by frame, since the gaps between frames can hold stale data from other files.
Outcome<> BackupSender::load_frame() {
  const std::uint64_t at = history_left_.begin;
  const std::uint64_t limit = std::min(history_left_.end, round_up(at + 1, segment_bytes));
  const auto frame = reader_.find(at, limit);
  TERNMQ_TRY(frame);
  damaged_bytes_ += (*frame ? (*frame)->head.position : limit) - at;
  history_left_.begin = *frame ? (*frame)->head.next : limit;
  if (*frame) {
    held_file_ = FileName::telemetry;
    held_offset_ = (*frame)->head.position;
    history_.encode(**frame, held_);
  }
  return {};
}

Outcome<> BackupSender::load_pages() {
  if (const Span pages = left_.take_next(); !pages.empty()) {
    held_offset_ = Pages{volume_, held_file_}.offset_of(pages.begin);
    return read_pages(pages, held_);
  }
  held_ = to_block(head_);
  phase_ = Phase::done;
  return {};
}

// Preserved pages and telemetry go first, since they occupy disk space until they are sent.
Outcome<> BackupSender::load_next() {
  held_.clear();
  held_sent_ = 0;
  held_file_ = FileName::backup_a;
  held_offset_ = 0;
  if (phase_ == Phase::envelope) {  // It is stored in plain, so `encrypt` undoes the read's decryption.
    phase_ = Phase::blank_head;
    held_file_ = FileName::envelope;
    held_.resize(block_bytes);
    return volume_.read(FileName::envelope, 0, held_);
  }
  if (phase_ == Phase::blank_head) {  // So that an incomplete copy is not mistaken for an empty store.
    phase_ = Phase::content;
    held_.resize(block_bytes);
    return {};
  }
  if (!preserved_.empty()) {
    return load_preserved_page();
  }
  return !history_left_.empty() ? load_frame() : load_pages();
}

Outcome<bool> BackupSender::next_chunk(Buffer& chunk) {
  TERNMQ_TRY(preserving_);
  append_fields(chunk, ChunkHead{.number = chunks_++});
  const auto is_last = [&] { return phase_ == Phase::done && held_sent_ == held_.size(); };
  for (std::size_t room = chunk_blocks_bytes; room != 0 && !is_last();) {
    if (held_sent_ == held_.size()) {
      TERNMQ_TRY(load_next());
      TERNMQ_TRY(volume_.encrypt(held_file_, held_offset_, held_));
    }
    if (held_.empty()) {  // A whole segment was searched in vain, which is enough work for one chunk.
      break;
    }
    const Bytes part = Bytes(held_).subspan(held_sent_, std::min(room, held_.size() - held_sent_));
    append_fields(chunk, ChunkPart{held_file_, held_offset_ + held_sent_, part});
    held_sent_ += part.size();
    room -= part.size();
  }
  append_fields(chunk, ChunkEnd{damaged_bytes_, is_last()});
  append_fields(chunk, crc_of(chunk.bytes()));
  return is_last();
}

Outcome<bool> BackupReceiver::add(Bytes chunk) {
  const auto refuse = [] { return fail("a chunk of the backup was damaged or lost on its way; try again"); };
  ChunkHead head;
  ChunkEnd end;
  std::uint32_t crc = 0;
  const std::size_t tail_bytes = fields::size_of(end) + sizeof(crc);
  Bytes parts = chunk;
  if (!fields::read(parts, head) || head.magic != ChunkHead{}.magic || parts.size() < tail_bytes) {
    return refuse();
  }
  if (!is_known_version(head.version)) {
    return std::unexpected(other_version("ternmq backup", head.version, store_version));
  }
  Bytes tail = parts.last(tail_bytes);
  if (!fields::read(tail, end) || !fields::read(tail, crc) || crc != crc_of(chunk.first(chunk.size() - sizeof(crc))) ||
      head.number != chunks_++) {
    return refuse();
  }
  constexpr std::array files{FileName::envelope, FileName::telemetry, FileName::backup_a};
  for (parts = parts.first(parts.size() - tail_bytes); !parts.empty();) {
    ChunkPart part;
    if (!fields::read(parts, part) || std::ranges::count(files, part.file) == 0 || !is_possible_position(part.offset) ||
        part.bytes.size() % block_bytes != 0) {
      return refuse();
    }
    if (end.is_last && parts.empty()) {  // The backup's header marks it complete, so flush all else first.
      for (const FileName file : files) {
        TERNMQ_TRY(volume_.flush(file));
      }
    }
    TERNMQ_TRY(volume_.write(part.file, part.offset, part.bytes));
  }
  damaged_bytes_ = end.damaged_bytes;
  if (end.is_last) {
    TERNMQ_TRY(volume_.flush(FileName::backup_a));
  }
  return end.is_last;
}

}  // namespace ternmq::storage
