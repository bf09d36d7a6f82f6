#include "storage/database/scrubber.hpp"

#include <fmt/core.h>

namespace ternmq::storage {

Scrubber::Step Scrubber::step(const Spans& spans) {
  while (place_.file < spans.size() && std::max(place_.at, spans[place_.file].begin) >= spans[place_.file].end) {
    place_ = {place_.file + 1};
  }
  if (place_.file == spans.size()) {
    start_over();
    return {.ended_round = true};
  }
  const auto file = static_cast<FileName>(place_.file);
  const Span rest{std::max(place_.at, spans[place_.file].begin), spans[place_.file].end};
  const bool has_frames = file == FileName::journal || file == FileName::telemetry;
  place_.at = std::min(rest.begin + (has_frames ? frame_bytes_max : pages_per_step), rest.end);
  const Outcome<> sound =
      has_frames ? read_frames(file, rest) : copy_pages({volume_, file}, nullptr, {rest.begin, place_.at});
  if (!sound && sound.error().cause != Fault::Cause::damaged && failures_ + 1 < tries_max) {
    ++failures_;
    place_.at = rest.begin;
    return {.file = file, .fault = sound.error(), .tries_again = true};
  }
  failures_ = 0;
  return {.bytes = (place_.at - rest.begin) * (has_frames ? 1 : block_bytes),
          .file = file,
          .fault = sound ? std::nullopt : std::optional{sound.error()}};
}

Outcome<> Scrubber::read_frames(FileName file, Span span) {
  FrameReader reader({volume_, file, salt_});
  const std::uint64_t limit = std::min(span.end, span.begin + segment_bytes);
  const std::uint64_t goal = place_.at;
  for (std::uint64_t at = span.begin; at < goal; at = place_.at) {
    const auto frame = reader.find(at, limit);
    TERNMQ_TRY(frame);
    const std::uint64_t found = *frame ? (*frame)->head.position : limit;
    place_.at = found == at ? (*frame)->head.next : found;
    if (found != at) {
      return fail(fmt::format("{} bytes at {} of the file {} have a wrong checksum", found - at, at, name_of(file)),
                  Fault::Cause::damaged);
    }
  }
  return {};
}

}  // namespace ternmq::storage
