#include "ctl/client/console.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "broker/admin/signed_command.hpp"
#include "broker/admin/tokenizer.hpp"
#include "ctl/support/terminal.hpp"

namespace ternmq::ctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr int depth_max = 16;

Reply to_reply(const Json& value, std::string name) {
  Reply reply{.name = std::move(name)};
  if (!value.is_structured()) {
    reply.text = value.is_string() ? value.get<std::string>() : value.dump();
    return reply;
  }
  for (auto item = value.begin(); item != value.end(); ++item) {
    reply.items.push_back(to_reply(*item, value.is_object() ? item.key() : ""));
  }
  if (value.is_object()) {
    reply.json = value.dump(-1, ' ', true);
  }
  return reply;
}

// An error in a configuration has several lines.
std::string printable_lines(std::string_view text) {
  std::string shown;
  for (const std::string_view line : split(trim(text), '\n')) {
    shown.append(shown.empty() ? "" : "\n").append(printable(line));
  }
  return shown;
}

}  // namespace

const Reply& Reply::operator[](std::string_view member) const {
  static const Reply no_member;
  const auto found = std::ranges::find(items, member, &Reply::name);
  return found != items.end() ? *found : no_member;
}

std::uint64_t Reply::number() const { return parse_number<std::uint64_t>(text).value_or(0); }

Reply Console::ask(std::string_view verb, const std::vector<std::string>& operands) {
  return exchange(broker::console_topic, fmt::format("{} {}", verb, broker::join_tokens(operands)));
}

Reply Console::request(std::string_view signed_command) { return exchange(broker::management_topic, signed_command); }

Reply Console::exchange(std::string_view topic, std::string_view payload) {
  const BrokerConnection::Answer answer = connection_.ask(topic, payload);
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth <= depth_max; };
  Reply reply = to_reply(Json::parse(answer.payload, is_shallow, false), "");
  if (answer.topic != broker::reply_topic || !reply["ok"].exists()) {
    throw std::runtime_error("the reply is not from a ternmq console: " + quote(answer.payload));
  }
  if (!reply["ok"].is_true()) {
    throw Refusal(printable_lines(reply["error"].text));
  }
  return reply;
}

}  // namespace ternmq::ctl
