#include "storage/journal/frames.hpp"

#include <algorithm>

#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

struct Front {
  std::uint64_t magic = magic_of("tmqframe");
  std::uint64_t salt = 0;
  FileName file{};
  FrameHead head;
  static auto fields(auto& it) { return std::tie(it.magic, it.salt, it.file, it.head); }
};

}  // namespace

void FrameFile::encode(const Frame& frame, std::vector<std::uint8_t>& out) const {
  Front front{.salt = salt, .file = name, .head = frame.head};
  front.head.state_size = static_cast<std::uint32_t>(frame.state.size());
  front.head.readings_size = static_cast<std::uint32_t>(frame.readings.size());
  front.head.body_crc = crc_of(frame.readings, crc_of(frame.state));
  out.assign(frame_head_bytes, 0);
  fields::write(out.data(), front);
  stamp(out, 0);
  out.insert(out.end(), frame.state.begin(), frame.state.end());
  out.insert(out.end(), frame.readings.begin(), frame.readings.end());
  out.resize(round_up(out.size(), block_bytes));
}

std::optional<FrameHead> FrameFile::decode_head(Bytes block, std::uint64_t position) const {
  const auto front = from_block<Front>(block.first(frame_head_bytes));
  if (!front || front->magic != Front{}.magic || front->salt != salt || front->file != name) {
    return std::nullopt;
  }
  const FrameHead& head = front->head;
  const bool is_sound = head.position == position && is_possible_position(head.source) &&
                        is_possible_frame(position, head.next, head.state_size, head.readings_size);
  return is_sound ? std::optional{head} : std::nullopt;
}

Outcome<std::optional<FrameHead>> FrameFile::read_head(std::uint64_t position) const {
  std::vector<std::uint8_t> block(block_bytes);
  TERNMQ_TRY(volume.read(name, position, block));
  return decode_head(block, position);
}

Outcome<Bytes> FrameReader::view(std::uint64_t position, std::size_t size, std::uint64_t end) {
  if (position < held_.begin || position + size > held_.end) {
    const std::size_t wanted = std::max<std::size_t>(size, std::min<std::uint64_t>(frame_bytes_max, end - position));
    // Keep the buffered start of a frame, so that it is not read twice.
    const std::size_t kept = position >= held_.begin && position < held_.end ? held_.end - position : 0;
    buffer_.resize(std::max(buffer_.size(), wanted));
    std::memmove(buffer_.data(), buffer_.data() + (kept != 0 ? position - held_.begin : 0), kept);
    held_ = {};
    TERNMQ_TRY(file_.volume.read(file_.name, position + kept, MutableBytes(buffer_).subspan(kept, wanted - kept)));
    held_ = {position, position + wanted};
  }
  return Bytes(buffer_).subspan(position - held_.begin, size);
}

Outcome<std::optional<Frame>> FrameReader::find(std::uint64_t position, std::uint64_t end) {
  for (; position + block_bytes <= end; position += block_bytes) {
    const auto block = view(position, block_bytes, end);
    TERNMQ_TRY(block);
    const auto head = file_.decode_head(*block, position);
    const std::size_t body_bytes = head ? std::size_t{head->state_size} + head->readings_size : 0;
    if (!head || position + FrameFile::size_of(body_bytes) > end) {
      continue;
    }
    const auto whole = view(position, FrameFile::size_of(body_bytes), end);
    TERNMQ_TRY(whole);
    if (const Bytes body = whole->subspan(frame_head_bytes, body_bytes); crc_of(body) == head->body_crc) {
      return Frame{*head, body.first(head->state_size), body.subspan(head->state_size)};
    }
  }
  return std::nullopt;
}

}  // namespace ternmq::storage
