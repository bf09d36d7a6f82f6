// What the admin executor asks of the shards, and what they find.
#pragma once
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "broker/state/auth_snapshot.hpp"

namespace ternmq::broker {

struct AdminTask {
  enum class Kind : std::uint8_t {
    adopt,  // Takes up the setup and the auth snapshot, and closes whoever they no longer admit.
    list_clients,
    describe_client,
    disconnect_client,
    delete_session,
    delete_retained,
  };

  Kind kind = Kind::adopt;
  SharedSetup setup;
  std::shared_ptr<const AuthSnapshot> auth_snapshot;
  std::string subject;                  // A client id, the start of one, or a topic filter.
  std::optional<std::string> identity;  // Client ids may repeat between identities.
  std::uint32_t first_slot = 0;
  std::set<std::string, std::less<>> sought_identities;
};

struct AdminTaskResult {
  // Out of line, so that the many users of this header need not compile the JSON library.
  AdminTaskResult();
  AdminTaskResult(AdminTaskResult&& other) noexcept;
  AdminTaskResult& operator=(AdminTaskResult&& other) noexcept;
  ~AdminTaskResult();

  std::uint64_t count = 0;
  std::vector<Json> rows;
  std::uint32_t next_slot = 0;       // Where a list goes on, or 0.
  std::set<std::string> identities;  // Those of the sought ones that have a session.
};

}  // namespace ternmq::broker
