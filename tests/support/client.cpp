#include "support/client.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace ternmq::test {
namespace {

void check(const std::string& got, const std::string& wanted, Where where) {
  if (got != wanted) {
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << "wanted: " << wanted << "\n   got: " << got;
  }
}

bool is_end(const Received& received) { return received.summary == "closed" || received.summary == "nothing"; }

}  // namespace

Received Client::read_packet() {
  for (;;) {
    if (auto received = decode(version_, std::string_view(bytes_).substr(bytes_read_))) {
      bytes_read_ += received->size;
      is_connected_ = is_connected_ || received->summary.starts_with("CONNACK 0x00");
      return std::move(*received);
    }
    const std::optional<std::string> more = wire_->read();
    is_connected_ = is_connected_ && more;
    if (!more || more->empty()) {
      return {.summary = more ? "nothing" : "closed"};
    }
    bytes_.erase(0, std::exchange(bytes_read_, 0)).append(*more);
  }
}

Received Client::next() {
  if (kept_.empty()) {
    return read_packet();
  }
  Received first = std::move(kept_.front());
  kept_.pop_front();
  return first;
}

Received Client::await(const std::string& start) {
  for (;;) {
    Received received = read_packet();
    if (received.summary.starts_with(start) || is_end(received)) {
      return received;
    }
    kept_.push_back(std::move(received));
  }
}

Received Client::expect(const std::string& summary, Where where) {
  Received received = next();
  check(received.summary, summary, where);
  return received;
}

void Client::expect_closed_for(const std::string& reason, Where where) {
  if (version_ == v5) {
    expect("DISCONNECT " + reason, where);
  }
  expect("closed", where);
}

void Client::subscribe(const std::string& filter, unsigned options, const std::string& properties, Where where) {
  send(Subscribe{{{filter, options}}, 1, properties});
  check(await("SUBACK").summary, fmt::format("SUBACK #1 {:#04x}", options & 3), where);
}

void Client::publish(const Publish& message, Where where) {
  send(message);
  if (message.qos == 1) {
    const std::string answer = await("PUBACK").summary;
    check(answer, fmt::format("PUBACK #{}{}", message.id, answer.ends_with(" 0x10") ? " 0x10" : ""), where);
  } else if (message.qos == 2) {
    check(await("PUBREC").summary, fmt::format("PUBREC #{}", message.id), where);
    send(pubrel(message.id));
    check(await("PUBCOMP").summary, fmt::format("PUBCOMP #{}", message.id), where);
  }
  pass_barrier();
}

std::vector<Publish> Client::receive(std::size_t count) {
  std::vector<Publish> messages;
  for (std::size_t awaited_pubrels = 0; messages.size() < count || awaited_pubrels > 0;) {
    Received received = next();
    if (is_end(received)) {
      break;
    }
    if (received.message) {
      if (received.message->qos != 0) {
        send(received.message->qos == 1 ? puback(received.id) : pubrec(received.id));
      }
      awaited_pubrels += received.message->qos / 2;
      messages.push_back(std::move(*received.message));
    } else if (received.summary.starts_with("PUBREL")) {
      send(pubcomp(received.id));
      --awaited_pubrels;
    }
  }
  return messages;
}

void Client::vanish() {
  wire_->finish_writing();
  check(await("closed").summary, "closed", Where::current());
}

void Client::leave() {
  send(disconnect());
  vanish();
}

void Client::pass_barrier() {
  if (is_connected_) {
    send(Subscribe{{{"$barrier", 0}}, UINT16_MAX});
    await("SUBACK #65535");
  }
}

}  // namespace ternmq::test
