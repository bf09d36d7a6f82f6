#include "base/log.hpp"

#include <algorithm>

namespace ternmq {

bool ThrottledLog::take_token(RunTime now) {
  constexpr Duration line_cost = std::chrono::milliseconds{200};
  constexpr int burst_lines = 50;
  if (paid_until_ >= now + burst_lines * line_cost) {
    ++left_out_;
    return false;
  }
  paid_until_ = std::max(paid_until_, now) + line_cost;
  return sink_->wants(LogLevel::warning);
}

void ThrottledLog::write(std::string_view line) {
  if (left_out_ == 0) {
    sink_->write(LogLevel::warning, line);
  } else {
    sink_->print(LogLevel::warning, "{} ({} similar lines were left out)", line, std::exchange(left_out_, 0));
  }
}

}  // namespace ternmq
