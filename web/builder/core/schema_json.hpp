// The schema, from which the page makes its form.
#pragma once
#include <string>

namespace ternmq::web {

// web/builder/src/core.ts has the shape.
[[nodiscard]] std::string schema_json();

}  // namespace ternmq::web
