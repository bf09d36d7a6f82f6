// Near the memory limit, closes the connections that are stalled or use the most memory.
#pragma once
#include <vector>

#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Disconnector;
class MemoryBudget;
class Outbound;
class Transport;
struct ShardContext;

class MemoryReaper : Pinned {
 public:
  MemoryReaper(ShardContext& context, MemoryBudget& memory_budget, Transport& transport, Outbound& outbound,
               Disconnector& disconnector)
      : context_(context),
        memory_budget_(memory_budget),
        transport_(transport),
        outbound_(outbound),
        disconnector_(disconnector) {}

  // Closes the connection, sending the reason if possible, and frees its buffers within this turn.
  void close_for_memory(Connection& connection, const mqtt::Violation& cause);

  void advance();
  [[nodiscard]] RunTime next_deadline() const { return sweep_at_; }

 private:
  struct Candidate {
    std::size_t bytes;
    ConnectionId connection;
    bool is_stuck;
  };

  // The memory that closing the connection would free.
  [[nodiscard]] std::size_t bytes_held_by(const Connection& connection) const;
  [[nodiscard]] std::size_t bytes_held_by(const Session& session) const;
  [[nodiscard]] bool is_urgent() const;
  void visit(Connection& connection);
  void close_candidates();

  ShardContext& context_;
  MemoryBudget& memory_budget_;
  Transport& transport_;
  Outbound& outbound_;
  Disconnector& disconnector_;
  std::vector<Candidate> candidates_;
  RunTime sweep_at_ = never;
  RunTime swept_at_;
  RunTime marked_at_;
  std::uint32_t slot_ = 0;
  bool is_marking_ = false;
};

}  // namespace ternmq::broker
