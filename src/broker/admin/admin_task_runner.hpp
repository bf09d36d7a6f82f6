// Runs the admin tasks on this shard, a slice in each turn, so that a million sessions delay nobody.
#pragma once
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class AdminTaskRunner : public Part {
 public:
  using Part::Part;

  // The admin executor sends the next only when this one is done.
  void on_shard_message(ShardIndex from, msg::RunAdminTask& order);
  void advance();
  [[nodiscard]] bool has_work() const;

 private:
  // Each returns whether the task is done.
  [[nodiscard]] bool visit_sessions();
  [[nodiscard]] bool delete_some_retained();

  void visit(Session& session);
  void review(Session& session);

  std::shared_ptr<const AdminTask> task_;
  AdminTaskResult result_;
  std::uint32_t slot_ = 0;
  std::string topic_cursor_;
};

}  // namespace ternmq::broker
