// A task that the admin executor sends to shards, and its result.
#pragma once
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "broker/model/connection.hpp"
#include "broker/state/auth_snapshot.hpp"

namespace ternmq::broker {

struct AdminTask {
  enum class Kind : std::uint8_t {
    apply_setup,  // Applies the setup and the auth snapshot, and closes clients that they no longer allow.
    apply_dynamic_security,
    list_clients,
    describe_client,
    disconnect_client,
    delete_session,
    delete_retained,
  };

  Kind kind = Kind::apply_setup;
  SharedSetup setup;
  std::shared_ptr<const AuthSnapshot> auth_snapshot;
  std::string subject;                  // A client id, a client id prefix, or a topic filter.
  std::optional<std::string> identity;  // Client ids may repeat between identities.
  std::uint32_t first_slot = 0;
  std::set<std::string, std::less<>> sought_identities;

  // These four are for dynamic security.
  std::shared_ptr<const config::dynsec::Snapshot> dynamic_security;  // Null if it has not changed.
  std::set<std::string, std::less<>> concerned;                      // The users who must log in again.
  bool changes_default_access = false;
  Publisher asker;  // Its connection stays open for the response.
};

inline constexpr mqtt::Violation dynamic_security_changed{mqtt::Reason::administrative_action,
                                                          "dynamic security has changed its account or its rights"};

struct AdminTaskResult {
  // Out of line, so that the many users of this header need not compile the JSON library.
  AdminTaskResult();
  AdminTaskResult(AdminTaskResult&& other) noexcept;
  AdminTaskResult& operator=(AdminTaskResult&& other) noexcept;
  ~AdminTaskResult();

  std::uint64_t count = 0;
  std::vector<Json> rows;
  std::uint32_t next_slot = 0;                        // Where the next page starts, or 0 at the end.
  std::set<std::string> identities;                   // The `sought_identities` that have a session.
  std::multimap<std::string, std::string> addresses;  // Of their connections, for dynamic security.
};

}  // namespace ternmq::broker
