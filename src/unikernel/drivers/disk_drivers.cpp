#include "unikernel/drivers/disk_drivers.hpp"

#include "base/text.hpp"

namespace ternmq::unikernel {

bool await_disk(Fibers& fibers, bool can_interrupt, const Fibers::Condition& is_done) {
  using namespace std::chrono_literals;
  const RunTime deadline = kernel::run_time() + 60s;
  while (!fibers.wait_until(is_done, can_interrupt ? deadline : kernel::run_time() + 500us)) {
    if (kernel::run_time() >= deadline) {
      return false;
    }
  }
  return true;
}

std::string describe_serial(Bytes serial) {
  const std::string_view text = trim(to_text(serial).substr(0, to_text(serial).find('\0')));
  return text.empty() ? "" : ", serial " + quote(text);
}

void set_size(storage::Geometry& geometry, std::uint64_t sectors, std::uint64_t sector_bytes) {
  geometry.sector_bytes = sector_bytes == 4096 ? 4096 : 512;
  geometry.bytes = sector_bytes == geometry.sector_bytes ? sectors * sector_bytes : 0;
}

}  // namespace ternmq::unikernel
