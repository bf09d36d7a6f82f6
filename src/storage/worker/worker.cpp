// The database worker: it takes the broker's calls, one at a time.
#include "storage/worker/answers.hpp"
#include "storage/worker/tables.hpp"
#include "storage/worker/vfs.hpp"

namespace ternmq::storage {
namespace {

using namespace worker;
using protocol::decode;
using protocol::encode;
using protocol::Word;

struct Worker : Pinned {
  Worker(Channel& its_channel, const protocol::Opening& its_opening) : channel(its_channel), opening(its_opening) {}

  std::vector<std::uint8_t> serve(const protocol::Head& call, Bytes payload) {
    const Word word = call.word;
    if (word != Word::open) {
      tables.set_slice(call.offset);
    }
    if (word == Word::load || word == Word::page || word == Word::pieces || word == Word::expired) {
      tables.write_out();
    }
    switch (word) {
      case Word::open:
        return encode(tables.open(opening.is_new));
      case Word::apply:
        return encode(tables.usage(tables.apply(payload)));
      case Word::sweep:
        tables.sweep(decode<protocol::Sweep>(payload).value_or(protocol::Sweep{}));
        return encode(tables.usage());
      case Word::commit:
        tables.commit(decode<protocol::Progress>(payload).value_or(protocol::Progress{}));
        if (!vfs.wal.push()) {
          sql.fail({"the WAL cannot be written"});
        }
        return encode(tables.usage());
      case Word::checkpoint:
        tables.checkpoint(decode<std::uint32_t>(payload).value_or(0));
        return encode(tables.usage());
      case Word::verify:
        tables.verify();
        return {};
      case Word::load:
        answers.load();
        return encode(tables.highest_id());
      case Word::page:
        answers.answer(decode<query::Page>(payload).value_or(query::Page{}));
        return encode(protocol::Scan{});
      case Word::pieces:
        answers.answer(decode<query::Pieces>(payload).value_or(query::Pieces{}));
        return encode(protocol::Scan{});
      case Word::expired:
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
  for (protocol::Head call{Word::open};; call = channel.head()) {
    const std::vector<std::uint8_t> result = worker->serve(call, payload);
    channel.flush_emitted();
    const std::optional<Sql::Failure>& failure = worker->sql.failure();
    if (!(failure ? channel.send({failure->is_damage ? Word::damaged : Word::failed}, to_bytes(failure->text))
                  : channel.send({Word::done}, result))) {
      return;
    }
    // Copy the payload, since the worker's requests overwrite the window.
    payload.assign(channel.payload().begin(), channel.payload().end());
  }
}

}  // namespace ternmq::storage
