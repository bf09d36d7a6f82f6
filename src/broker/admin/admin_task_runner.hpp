// Runs the office's errands on this shard, a slice in each turn, so that a million sessions delay nobody.
#pragma once
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class Errands : public Part {
 public:
  using Part::Part;

  // The office sends the next only when this one is done.
  void on_letter(ShardIndex from, letter::RunErrand& order);
  void advance();
  [[nodiscard]] bool has_work() const;

 private:
  // Each returns whether the errand is done.
  [[nodiscard]] bool visit_sessions();
  [[nodiscard]] bool delete_some_retained();

  void visit(Session& session);
  void review(Session& session);

  std::shared_ptr<const Errand> errand_;
  Findings findings_;
  std::uint32_t slot_ = 0;
  std::string topic_cursor_;
};

}  // namespace ternmq::broker
