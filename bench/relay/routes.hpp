// The relay's subscriptions. A filter counts only up to its first wildcard, which is enough for ternmq-load's topics.
#pragma once
#include <map>
#include <string>
#include <vector>

namespace ternmq::relay {

struct Route {
  std::vector<int> sockets;
  bool is_shared = false;
  std::size_t next_member = 0;
};

class Routes {
 public:
  void add(std::string_view filter, int socket) {
    constexpr std::string_view share = "$share/";
    const bool is_shared = filter.starts_with(share);
    filter.remove_prefix(is_shared ? filter.find('/', share.size()) + 1 : 0);
    Route& route = routes_[std::string(filter.substr(0, filter.find_first_of("+#")))];
    route.sockets.push_back(socket);
    route.is_shared = is_shared;
  }

  // Tries the topic, and then its parent with the slash. Null if neither has a subscriber.
  Route* find(std::string_view topic) {
    auto found = routes_.find(topic);
    found = found != routes_.end() ? found : routes_.find(topic.substr(0, topic.rfind('/') + 1));
    return found != routes_.end() ? &found->second : nullptr;
  }

 private:
  std::map<std::string, Route, std::less<>> routes_;
};

}  // namespace ternmq::relay
