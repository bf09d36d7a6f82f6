// What the reference model remembers. It knows only what clients and the operator can see, so much of it is a span
// of time in which something may have happened.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ternmq::simulation {

// Numbers the model's events.
using Tick = std::uint64_t;
inline constexpr Tick not_yet = UINT64_MAX;

inline bool matches(std::string_view filter, std::string_view topic) {
  for (;;) {
    const std::size_t filter_cut = filter.find('/');
    const std::size_t topic_cut = topic.find('/');
    const std::string_view level = filter.substr(0, filter_cut);
    if (level == "#" || (level != "+" && level != topic.substr(0, topic_cut))) {
      return level == "#";
    }
    if (filter_cut == std::string_view::npos || topic_cut == std::string_view::npos) {
      return filter_cut == topic_cut || (topic_cut == std::string_view::npos && filter.substr(filter_cut) == "/#");
    }
    filter.remove_prefix(filter_cut + 1);
    topic.remove_prefix(topic_cut + 1);
  }
}

struct Message {
  std::string topic;
  std::string payload;  // It starts with the message's number. Empty, it deletes a retained value.
  unsigned qos = 0;
  bool retain = false;
  bool is_will = false;
  bool meets_no_fault = false;  // Sent after the faults ended, so it must arrive even at QoS 0.

  std::size_t number = 0;
  std::size_t client = 0;
  std::vector<Tick> sent;  // When it was sent, including repeats.
  Tick not_before = 0;     // The broker cannot have published it earlier.
  Tick accepted_at = not_yet;
  Tick settled_at = not_yet;  // The broker will not publish it later.
  Tick first_seen_at = not_yet;
  bool is_refused = false;
  bool is_withdrawn = false;  // A will, by DISCONNECT.

  struct GroupDelivery {
    Tick exactly_once_on = not_yet;  // The connection.
    bool is_persistent = false;
  };
  std::map<std::string, GroupDelivery> by_group;
};

// One SUBSCRIBE, for as long as it may hold.
struct Subscription {
  std::string name;    // As written in SUBSCRIBE.
  std::string filter;  // Without "$share/NAME/".
  unsigned qos = 0;
  Tick asked_at = 0;
  Tick granted_at = not_yet;
  Tick gone_at = not_yet;
  bool is_in_doubt = false;  // Its end or its replacement has been asked for.

  [[nodiscard]] bool is_shared() const { return name != filter; }
  [[nodiscard]] bool has_held_since(Tick then) const { return granted_at <= then && !is_in_doubt; }
};

struct Session {
  struct Copies {
    Tick connection = 0;  // Of the last live copy.
    std::size_t on_that_connection = 0;
    bool came_exactly_once = false;
  };

  std::size_t client = 0;
  bool is_persistent = false;
  Tick confirmed_at = not_yet;
  Tick ended_at = not_yet;
  unsigned connects = 0;
  std::vector<Subscription> subscriptions;
  std::map<std::size_t, Copies> got;         // By message.
  std::map<std::size_t, Tick> last_sending;  // By publisher: the earliest that explains what has come from it.
};

// A connection, from its CONNECT on.
struct ConnectionRecord {
  struct Value {
    const Message* message;
    bool is_stored;  // It came with the retain flag, and not live.
  };

  Tick dialed_at = 0;
  bool starts_session = false;
  bool is_persistent = false;
  bool has_keep_alive = false;
  bool delays_will = false;
  Message* will = nullptr;

  Tick opened_at = 0;
  Tick written_after = 0;  // The broker wrote what comes next after this.
  bool is_accepted = false;
  bool sent_disconnect = false;
  std::vector<Value> retained_values;
};

struct Delivery {
  std::string_view topic;
  std::string_view payload;
  unsigned qos = 0;
  bool retain = false;
};

}  // namespace ternmq::simulation
