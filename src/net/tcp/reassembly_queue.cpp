#include "net/tcp/reassembly_queue.hpp"

#include <algorithm>

namespace ternmq::net {

bool ReassemblyQueue::store(Seq begin, Bytes bytes) {
  if (runs_.size() >= runs_max) {
    return false;
  }
  Seq at = begin;
  for (std::size_t index = index_of(at); !bytes.empty();) {
    const bool has_next = index < runs_.size();
    std::size_t size = bytes.size();
    if (has_next && runs_[index].begin <= at) {
      size = std::min<std::size_t>(size, runs_[index++].end() - at);
    } else {
      size = has_next ? std::min<std::size_t>(size, runs_[index].begin - at) : size;
      if (index == 0 || runs_[index - 1].end() != at || runs_[index - 1].bytes.size() + size > run_bytes_max) {
        runs_.insert(runs_.begin() + static_cast<std::ptrdiff_t>(index++), Run{at, Buffer(pool_)});
      }
      Buffer& run = runs_[index - 1].bytes;
      memory_bytes_ -= run.capacity();
      run.append(bytes.first(size));
      memory_bytes_ += run.capacity();
    }
    at = at + size;
    bytes = bytes.subspan(size);
  }
  note_arrival(begin);
  return true;
}

SeqRange ReassemblyQueue::contiguous_range_at(Seq seq) const {
  std::size_t first = index_of(seq);
  if (first == runs_.size() || !seq.is_within(runs_[first].begin, runs_[first].end() - 1)) {
    return {seq, seq};
  }
  std::size_t last = first;
  while (first > 0 && runs_[first - 1].end() == runs_[first].begin) {
    --first;
  }
  while (last + 1 < runs_.size() && runs_[last].end() == runs_[last + 1].begin) {
    ++last;
  }
  return {runs_[first].begin, runs_[last].end()};
}

void ReassemblyQueue::drop_before(Seq seq) {
  while (!empty() && runs_.front().end() <= seq) {
    take_first();
  }
  if (!empty() && runs_.front().begin < seq) {
    runs_.front().bytes.drop_front(seq - runs_.front().begin);
    runs_.front().begin = seq;
  }
}

void ReassemblyQueue::drop_from(Seq seq) {
  while (!empty() && runs_.back().begin >= seq) {
    memory_bytes_ -= runs_.back().bytes.capacity();
    runs_.pop_back();
  }
  if (has_gap(seq)) {
    runs_.back().bytes.drop_back(runs_.back().end() - seq);
  }
}

Buffer ReassemblyQueue::take_first() {
  Buffer bytes = runs_.front().bytes.take();
  runs_.erase(runs_.begin());
  memory_bytes_ -= bytes.capacity();
  return bytes;
}

void ReassemblyQueue::report(Seq next, SackBlocks& blocks) const {
  const std::size_t before = blocks.all().size();
  const auto add = [&](Seq seq) {
    const SeqRange stretch = contiguous_range_at(seq);
    const std::span<const SeqRange> added = blocks.all().subspan(before);
    if (!stretch.empty() && stretch.begin > next && std::ranges::find(added, stretch) == added.end()) {
      blocks.add(stretch);
    }
  };
  if (has_gap(next)) {
    std::ranges::for_each(recent_, add);
    add(runs_.back().begin);
  }
}

void ReassemblyQueue::rebind(BlockPool* pool) {
  pool_ = pool;
  for (Run& run : runs_) {
    run.bytes.rebind(pool);
  }
}

std::size_t ReassemblyQueue::index_of(Seq seq) const {
  return std::ranges::partition_point(runs_, [&](const Run& run) { return run.end() <= seq; }) - runs_.begin();
}

void ReassemblyQueue::note_arrival(Seq seq) {
  const SeqRange stretch = contiguous_range_at(seq);
  for (Seq& recent : recent_) {
    std::swap(recent, seq);
    if (seq.is_within(stretch.begin, stretch.end)) {
      break;
    }
  }
}

}  // namespace ternmq::net
