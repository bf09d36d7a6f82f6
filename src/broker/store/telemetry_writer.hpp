// Writes messages to the telemetry log, by way of the journal.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/message.hpp"

namespace ternmq::broker {

class DropReporter;
class JournalWriter;
struct ShardContext;

class TelemetryWriter : Pinned {
 public:
  TelemetryWriter(ShardContext& context, JournalWriter& journal, DropReporter& drops)
      : context_(context), journal_(journal), drops_(drops) {}

  [[nodiscard]] bool logs(std::string_view topic) const;
  void add(const MessageView& message);

 private:
  ShardContext& context_;
  JournalWriter& journal_;
  DropReporter& drops_;
};

}  // namespace ternmq::broker
