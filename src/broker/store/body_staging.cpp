#include "broker/store/body_staging.hpp"

#include <algorithm>

#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t jobs_max = 256;
constexpr int pieces_per_slice = 6;  // They fill two frames.

}  // namespace

BodyStaging::Jobs::iterator BodyStaging::find(ConnectionId connection) {
  return std::ranges::find(jobs_, connection, &Job::connection);
}

bool BodyStaging::begin(Connection& connection, const mqtt::Frame& frame, const mqtt::Publish& publish,
                        unsigned copies) {
  if (jobs_.size() == jobs_max) {
    return false;
  }
  Job& job = jobs_.emplace_back(Job{.connection = connection.id,
                                    .payload_at = frame.whole.size() - publish.payload.size(),
                                    .payload_size = publish.payload.size(),
                                    .copies_left = copies});
  mqtt::copy_forwarded_properties(publish.properties, job.properties);
  FlowControl::hold(connection);
  return true;
}

bool BodyStaging::has_whole_copy(ConnectionId connection) {
  const auto job = find(connection);
  return job != jobs_.end() && !job->whole.empty();
}

record::BodyId BodyStaging::take_copy(ConnectionId connection) {
  const auto job = find(connection);
  if (job == jobs_.end() || job->whole.empty()) {
    return 0;
  }
  const record::BodyId body = job->whole.back();
  job->whole.pop_back();
  return body;
}

void BodyStaging::stop(Job& job) {
  if (job.partial != 0) {
    journal_.write(record::DropStaged{std::exchange(job.partial, 0)});
  }
  if (std::exchange(job.copies_left, 0) != 0) {
    flow_control_.release(job.connection);
  }
}

void BodyStaging::finish(ConnectionId connection) {
  if (const auto job = find(connection); job != jobs_.end()) {
    stop(*job);
    for (const record::BodyId body : job->whole) {
      journal_.write(record::DropStaged{body});
    }
    jobs_.erase(job);
  }
}

bool BodyStaging::has_work() const {
  return std::ranges::any_of(jobs_, [](const Job& it) { return it.copies_left != 0; }) &&
         (!journal_.accepts_writes() || (journal_.is_durable(awaited_) && journal_.health() == StoreHealth::well));
}

void BodyStaging::advance() {
  for (std::size_t index = jobs_.size(); index-- > 0;) {
    const Connection* const connection = context_.connections.find(jobs_[index].connection);
    if (connection == nullptr || connection->phase != Phase::connected) {
      finish(jobs_[index].connection);
    }
  }
  if (!has_work()) {
    return;
  }
  const auto job = std::ranges::find_if(jobs_, [](const Job& it) { return it.copies_left != 0; });
  if (journal_.accepts_writes()) {
    write_slice(*job, *context_.connections.find(job->connection)->io_buffers);
    awaited_ = journal_.await();
  } else {  // Its PUBLISH is then refused.
    stop(*job);
  }
  std::rotate(job, std::next(job), jobs_.end());
}

void BodyStaging::write_slice(Job& job, const IoBuffers& io_buffers) {
  const Bytes input = (io_buffers.deferred_input.empty() ? io_buffers.input : io_buffers.deferred_input).bytes();
  TERNMQ_ASSERT(input.size() >= job.payload_at + job.payload_size);
  const Bytes properties = job.properties.bytes();
  const Bytes payload = input.subspan(job.payload_at, job.payload_size);
  const std::size_t size = properties.size() + payload.size();
  job.partial = job.partial != 0 ? job.partial : journal_.next_id();
  for (int count = 0; count < pieces_per_slice && job.written < size; ++count) {
    const Bytes piece = job.written < properties.size() ? record::piece_at(properties, job.written)
                                                        : record::piece_at(payload, job.written - properties.size());
    journal_.write(record::StagedPiece{job.partial, {job.written, piece}});
    job.written += static_cast<std::uint32_t>(piece.size());
  }
  if (job.written == size) {
    job.whole.push_back(std::exchange(job.partial, 0));
    job.written = 0;
    if (--job.copies_left == 0) {
      flow_control_.release(job.connection);
    }
  }
}

}  // namespace ternmq::broker
