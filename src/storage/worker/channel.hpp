// The worker's requests to the broker.
#pragma once
#include "storage/database/worker_protocol.hpp"

namespace ternmq::storage::worker {

class Channel : Pinned {
 public:
  explicit Channel(BrokerLink& link) : link_(link) {}

  // What the broker last put in the window.
  [[nodiscard]] protocol::Head head() const {
    Bytes window = link_.window();
    protocol::Head head;
    return fields::read(window, head) ? head : protocol::Head{};
  }
  [[nodiscard]] Bytes payload() const { return link_.window().subspan(protocol::head_bytes, head().size); }

  // False once the broker is gone.
  bool send(protocol::Head head, Bytes payload) {
    protocol::put(link_.window(), head, payload);
    is_open_ = is_open_ && link_.exchange();
    return is_open_;
  }

  // On success, `payload` has the reply.
  [[nodiscard]] bool ask(protocol::Head request, Bytes payload = {}) {
    return is_open_ && send(request, payload) && head().opcode == protocol::Opcode::done;
  }

  template <typename Record>
  void emit(const Record& record) {
    record::append(emitted_, record);
    if (emitted_.size() + record::bytes_max > protocol::payload_bytes_max) {
      flush_emitted();
    }
  }

  void flush_emitted() {
    if (!emitted_.empty()) {
      std::ignore = ask({protocol::Opcode::emit}, emitted_.bytes());
      emitted_.drop_back(emitted_.size());
    }
  }

 private:
  BrokerLink& link_;
  Buffer emitted_;
  bool is_open_ = true;
};

}  // namespace ternmq::storage::worker
