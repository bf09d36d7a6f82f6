// The database worker: it takes the broker's calls, one at a time.
#include "storage/worker/answers.hpp"
#include "storage/worker/tables.hpp"
#include "storage/worker/vfs.hpp"

namespace ternmq::storage {
namespace {

using namespace worker;
using protocol::decode;
using protocol::encode;
using protocol::Opcode;

struct Worker : Pinned {
  Worker(Channel& its_channel, const protocol::Opening& its_opening) : channel(its_channel), opening(its_opening) {}

  std::vector<std::uint8_t> serve(const protocol::Head& call, Bytes payload) {
    const Opcode opcode = call.opcode;
    if (opcode != Opcode::open) {
      tables.set_slice(call.offset);
    }
    if (opcode == Opcode::load || opcode == Opcode::page || opcode == Opcode::pieces || opcode == Opcode::expired) {
      tables.write_out();
    }
    switch (opcode) {
      case Opcode::open:
        return encode(tables.open(opening.is_new));
      case Opcode::apply:
        return encode(tables.usage(tables.apply(payload)));
      case Opcode::sweep:
        tables.sweep(decode<protocol::Sweep>(payload).value_or(protocol::Sweep{}));
        return encode(tables.usage());
      case Opcode::commit:
        tables.commit(decode<protocol::Progress>(payload).value_or(protocol::Progress{}));
        if (!vfs.wal.push()) {
          sql.fail({"the WAL cannot be written"});
        }
        return encode(tables.usage());
      case Opcode::checkpoint:
        tables.checkpoint(decode<std::uint32_t>(payload).value_or(0));
        return encode(tables.usage());
      case Opcode::verify:
        tables.verify();
        return {};
      case Opcode::load:
        answers.load();
        return encode(tables.highest_id());
      case Opcode::page:
        answers.answer(decode<query::Page>(payload).value_or(query::Page{}));
        return encode(protocol::Scan{});
      case Opcode::pieces:
        answers.answer(decode<query::Pieces>(payload).value_or(query::Pieces{}));
        return encode(protocol::Scan{});
      case Opcode::expired:
        return encode(answers.answer(decode<query::Expired>(payload).value_or(query::Expired{})));
      default:
        sql.fail({"there is no such call"});
        return {};
    }
  }

  Channel& channel;
  protocol::Opening opening;
  Vfs vfs{channel, opening};
  Sql sql{vfs.name()};
  Tables tables{sql, vfs, opening.memory_bytes};
  Answers answers{sql, tables.tails(), tables.retained(), channel};
};

}  // namespace

void run_worker(BrokerLink& link) {
  Channel channel(link);
  const auto opening = decode<protocol::Opening>(channel.payload());
  std::vector<std::uint8_t> payload;
  const auto worker = std::make_unique<Worker>(channel, opening.value_or(protocol::Opening{}));
  for (protocol::Head call{Opcode::open};; call = channel.head()) {
    const std::vector<std::uint8_t> result = worker->serve(call, payload);
    channel.flush_emitted();
    const std::optional<Sql::Failure>& failure = worker->sql.failure();
    if (!(failure ? channel.send({failure->is_damage ? Opcode::damaged : Opcode::failed}, to_bytes(failure->text))
                  : channel.send({Opcode::done}, result))) {
      return;
    }
    // Copy the payload, since the worker's requests overwrite the window.
    payload.assign(channel.payload().begin(), channel.payload().end());
  }
}

}  // namespace ternmq::storage
