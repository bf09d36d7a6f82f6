#include "storage/journal/telemetry_log.hpp"

#include <algorithm>

#include "mqtt/topic.hpp"

namespace ternmq::storage {
namespace {

constexpr Period any_time{0, UINT64_MAX};
// Limits on the work for one query.
constexpr std::uint64_t read_bytes_max = 2 * mib;
constexpr std::size_t page_bytes_max = 128 * kib;
constexpr int segments_per_look = 64;
// A cursor is a frame's block number, and then an offset in its readings.
constexpr unsigned offset_bits = 19;
static_assert(frame_body_bytes_max < 1U << offset_bits);

std::uint64_t segment_of(std::uint64_t position) { return position / segment_bytes * segment_bytes; }

std::uint64_t cursor_of(std::uint64_t position, std::size_t offset) {
  return (position / block_bytes + 1) << offset_bits | offset;
}

// Returns the offset at which it stopped, early if the page is full. It parses the readings before `skip` too, since a
// cursor from a client could point into a payload.
std::size_t select(const query::Telemetry& query, Bytes readings, std::size_t skip, Buffer& out) {
  for (Bytes rest = readings;;) {
    const std::size_t at = readings.size() - rest.size();
    const auto raw = record::take(rest);
    if (!raw || out.size() >= page_bytes_max) {
      return raw ? at : readings.size();
    }
    record::append_telemetry_if(out, *raw, [&](StoredTime time, std::string_view topic) {
      return at >= skip && time >= query.from && time < query.to && mqtt::covers(query.filter, topic);
    });
  }
}

}  // namespace

Outcome<> TelemetryLog::open(Span known) {
  begin_ = end_ = known.begin;
  in_segment_ = in_last_segment_ = any_time;
  // Segments are allocated as they are written, so only the last one can be allocated and still have no frame.
  const std::uint64_t taken = round_up(file_.volume.span(file_.name).end, segment_bytes);
  for (std::uint64_t back = 1; back <= 2 && taken >= begin_ + back * segment_bytes && end_ == begin_; ++back) {
    TERNMQ_TRY(read_last_segment(taken - back * segment_bytes));
  }
  if (known.end > end_) {
    end_ = known.end;
    in_segment_ = any_time;
  }
  reader_.forget();
  return {};
}

Outcome<> TelemetryLog::read_last_segment(std::uint64_t start) {
  const std::uint64_t limit = std::min(start + segment_bytes, file_.volume.span(file_.name).end);
  Span last;
  for (std::uint64_t at = start;;) {
    const auto frame = reader_.find(at, limit);
    TERNMQ_TRY(frame);
    if (!*frame) {
      return file_.volume.write_again(file_.name, last);  // It may not have reached the disk.
    }
    const FrameHead& head = (*frame)->head;
    last = {head.position, head.position + FrameFile::size_of(head.readings_size)};
    at = end_ = head.next;
    source_ = head.source;
    in_segment_ = head.in_segment;
    in_last_segment_ = head.in_last_segment;
  }
}

Outcome<> TelemetryLog::add(const Frame& journal_frame, Duration segment_time_max) {
  if (journal_frame.head.position < source_) {
    return {};
  }
  const Bytes readings = journal_frame.readings;
  if (pending_.size() + readings.size() > frame_body_bytes_max) {
    TERNMQ_TRY(write_pending());
  }
  pending_from_ = pending_.empty() ? journal_frame.head.position : pending_from_;
  pending_.insert(pending_.end(), readings.begin(), readings.end());
  source_ = journal_frame.head.next;
  Bytes rest = readings;
  while (auto raw = record::take(rest)) {
    if (StoredTime at = 0; fields::read(raw->body, at)) {
      pending_period_.add({at, at});
    }
  }
  // End a segment by age too, or a quiet log would keep expired readings until the segment filled up.
  const auto time_max_us = static_cast<StoredTime>(segment_time_max / std::chrono::microseconds{1});
  pending_ends_segment_ = end_ % segment_bytes != 0 && pending_period_.last > in_segment_.first + time_max_us;
  return {};
}

Outcome<> TelemetryLog::write_pending() {
  if (pending_.empty()) {
    return {};
  }
  const bool starts_segment = end_ % segment_bytes == 0;
  FrameHead head{.position = end_,
                 .next = end_ + FrameFile::size_of(pending_.size()),
                 .source = source_,
                 .in_segment = starts_segment ? Period{} : in_segment_,
                 .in_last_segment = starts_segment ? in_segment_ : in_last_segment_};
  head.in_segment.add(pending_period_);
  if (const std::uint64_t boundary = segment_of(end_) + segment_bytes;
      head.next + frame_bytes_max > boundary || pending_ends_segment_) {
    head.next = std::max(head.next, boundary);
  }
  file_.encode({head, {}, pending_}, frame_);
  TERNMQ_TRY(file_.volume.write_and_flush(file_.name, end_, frame_));
  end_ = head.next;
  in_segment_ = head.in_segment;
  in_last_segment_ = head.in_last_segment;
  pending_.clear();
  pending_period_ = {};
  pending_ends_segment_ = false;
  return {};
}

Outcome<std::optional<Period>> TelemetryLog::period_of_segment(std::uint64_t start) {
  if (start + segment_bytes >= end_) {
    return in_segment_;
  }
  const auto head = file_.read_head(start + segment_bytes);
  TERNMQ_TRY(head);
  return *head ? std::optional{(*head)->in_last_segment} : std::nullopt;
}

Outcome<> TelemetryLog::answer(const query::Telemetry& query, StoreReply& reply) {
  TERNMQ_TRY(write_pending());
  const std::uint64_t asked = (std::max<std::uint64_t>(query.cursor >> offset_bits, 1) - 1) * block_bytes;
  std::size_t skip = asked >= begin_ ? query.cursor % (1U << offset_bits) : 0;
  std::uint64_t at = std::max(asked, begin_);
  for (std::uint64_t spent = 0; at < end_ && spent < read_bytes_max;) {
    const std::uint64_t limit = std::min(end_, segment_of(at) + segment_bytes);
    if (at % segment_bytes == 0) {
      const auto period = period_of_segment(at);
      TERNMQ_TRY(period);
      spent += read_bytes_max / segments_per_look;
      if (const Period known = period->value_or(any_time); known.last < query.from || known.first >= query.to) {
        at = limit;
        continue;
      }
    }
    const auto frame = reader_.find(at, limit);
    TERNMQ_TRY(frame);
    const std::uint64_t found = *frame ? (*frame)->head.position : limit;
    reply.damaged_bytes += found - at;
    spent += found - at;
    if (!*frame) {
      at = limit;
      continue;
    }
    const Bytes readings = (*frame)->readings;
    const std::size_t stop = select(query, readings, found == at ? skip : 0, reply.records);
    if (stop < readings.size()) {
      reply.next = cursor_of(found, stop);
      return {};
    }
    spent += FrameFile::size_of(readings.size());
    at = (*frame)->head.next;
    skip = 0;
  }
  reply.next = at < end_ ? cursor_of(at, 0) : 0;
  return {};
}

Outcome<std::uint64_t> TelemetryLog::find_retained_begin(StoredTime oldest, std::uint64_t bytes_max) {
  std::uint64_t begin = begin_;
  if (end_ - begin > bytes_max) {
    begin = std::min(round_up(end_ - bytes_max, segment_bytes), segment_of(end_));
  }
  // A segment whose time range is unknown is dropped when a later one is.
  std::uint64_t at = begin;
  for (int looked = 0; at < end_ && looked < segments_per_look; ++looked, at += segment_bytes) {
    const auto period = period_of_segment(at);
    TERNMQ_TRY(period);
    if (*period && (*period)->last != any_time.last) {
      if ((*period)->last >= oldest) {
        break;
      }
      begin = at + segment_bytes;
    }
  }
  return begin;
}

Outcome<> TelemetryLog::release_before(std::uint64_t position) {
  begin_ = position;
  end_ = std::max(end_, position);
  return file_.volume.keep(file_.name, {begin_, end_});
}

}  // namespace ternmq::storage
