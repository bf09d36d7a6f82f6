#include "broker/ipc/admin_task.hpp"

#include <nlohmann/json.hpp>

namespace ternmq::broker {

AdminTaskResult::AdminTaskResult() = default;
AdminTaskResult::AdminTaskResult(AdminTaskResult&& other) noexcept = default;
AdminTaskResult& AdminTaskResult::operator=(AdminTaskResult&& other) noexcept = default;
AdminTaskResult::~AdminTaskResult() = default;

}  // namespace ternmq::broker
