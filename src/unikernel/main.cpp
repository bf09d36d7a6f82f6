// The unikernel's broker: checks the machine and the configuration, then runs a shard on each CPU.
#include <openssl/crypto.h>
#include <openssl/ssl.h>

#include "tls/openssl_crypto.hpp"
#include "unikernel/diagnosis/diagnosis.hpp"
#include "unikernel/loop/entropy.hpp"
#include "unikernel/loop/memory_plan.hpp"
#include "unikernel/loop/shard_loop.hpp"
#include "unikernel/runtime/allocation.hpp"
#include "unikernel/storage/installer.hpp"
#include "unikernel/sys/image_config.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

std::uint32_t choose_shard_count(const config::Server& server) {
  const auto affordable = static_cast<std::uint32_t>(heap().total_bytes() / shard_bytes_min);
  if (affordable == 0) {
    kernel::refuse("this machine has too little memory; give it at least 64 MiB");
  }
  return std::min({kernel::platform().cpu_count, server.shards != 0 ? server.shards : config::shards_max, affordable});
}

std::unique_ptr<NicDevice> open_nic(const Hardware& hardware, std::uint32_t shard_count, std::size_t memory_bytes,
                                    LogSink& log) {
  const std::vector<FoundNic> nics = find_nics(hardware);
  if (nics.empty()) {
    kernel::refuse(describe_missing_nic(hardware));
  }
  auto nic = nics.front().open(shard_count, memory_bytes);
  if (!nic) {
    kernel::refuse(fmt::format("the network card {}", nic.error()));
  }
  if (nics.size() > 1) {
    log.print(LogLevel::warning, "there are {} network cards, and only the first is used", nics.size());
  }
  return std::move(*nic);
}

}  // namespace

// This never returns, so its local objects live as long as the machine runs.
void program_main() {
  kernel::write_line("");  // The firmware may have left a line open.
  kernel::write_line("ternmq " TERNMQ_VERSION "");
  if (boot_option("trial")) {  // Any failure of an update must end in a restart, which boots the old system.
    kernel::call(abi::Call::mark_serving);
  }
  Spinner::on_long_wait = [] { kernel::call(abi::Call::pause); };
  const Hardware hardware = Hardware::find();
  const std::string entropy = start_entropy(hardware);
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
  renew_stack_canary();
  Fibers fibers;
  Disks disks = find_disks(hardware, fibers);
  if (boot_option("diagnose") || (boot_option("system=") && kernel::module_bytes(abi::Module::configuration).empty())) {
    diagnose(hardware, entropy, disks);
  }
  if (entropy.empty()) {
    kernel::refuse(no_entropy_text);
  }
  if (!disks.faults.empty()) {
    kernel::refuse(disks.faults.front());
  }
  if (const auto how = boot_option("install")) {
    install(disks, *how == "=configuration");
  }
  auto opened = open_config(kernel::module_bytes(abi::Module::configuration));
  if (!opened) {
    kernel::refuse(opened.error());
  }
  config::Config& config = *opened;
  ConsoleLog log(config.log);
  log.print(LogLevel::info, "OpenSSL {} with {}", OpenSSL_version(OPENSSL_VERSION_STRING),
            OPENSSL_info(OPENSSL_INFO_CPU_SETTINGS));

  const std::uint32_t shard_count = choose_shard_count(config.server);
  const MemoryPlan plan = plan_memory(shard_count);
  BlockPool::limit_kept_bytes(plan.pool_bytes);
  const std::unique_ptr<NicDevice> nic = open_nic(hardware, shard_count, plan.nic_bytes, log);
  const bool has_disk =
      config.storage.enabled && std::ranges::any_of(disks.all, [](const Disk& it) { return it.layout.has_value(); });
  ImageSupervisor supervisor(config, shard_count, has_disk, log);
  log.announce(fmt::format("{} {}, {} MiB; entropy from {}", shard_count, shard_count == 1 ? "shard" : "shards",
                           heap().total_bytes() / mib, entropy));
  log.announce(nic->describe());
  const std::unique_ptr<DiskStorage> storage = DiskStorage::open(disks, fibers, config, shard_count, log);
  log.write_all();

  const std::unique_ptr<Crypto> crypto = tls::make_crypto(*supervisor.first_setup());
  broker::SharedState shared(supervisor, shard_count, *crypto, storage != nullptr ? storage->store() : nullptr);
  const config::Config& in_force = shared.first_setup->config();
  KeyedHash flow_hash;
  crypto->fill_random(flow_hash.key);
  FlowSteering steering(shard_count, flow_hash, plan.inbox_bytes);
  AddressBroadcast address_broadcast(in_force, shard_count, log);
  SharedMachineState machine_state{
      in_force, supervisor,        log,    *nic,          shared,
      steering, address_broadcast, fibers, storage.get(), network_settings(in_force.network, nic->mtu()),
      {}};
  machine_state.network.buffer_bytes_max = plan.tcp_bytes;
  crypto->fill_random(machine_state.digest_key);
  for (std::uint32_t cpu = 1; cpu < shard_count; ++cpu) {
    kernel::start_thread(cpu, run_shard, &machine_state);
  }
  run_shard(&machine_state);
}

}  // namespace ternmq::unikernel
