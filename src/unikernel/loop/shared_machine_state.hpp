// All that the unikernel's shards share, beyond the broker's own SharedState.
#pragma once
#include "broker/state/shared_state.hpp"
#include "net/host/stack.hpp"
#include "unikernel/drivers/nic_device.hpp"
#include "unikernel/loop/image_supervisor.hpp"
#include "unikernel/network/address_broadcast.hpp"
#include "unikernel/network/flow_digest.hpp"
#include "unikernel/network/flow_steering.hpp"
#include "unikernel/storage/disk_storage.hpp"
#include "unikernel/sys/console_log.hpp"

namespace ternmq::unikernel {

struct SharedMachineState {
  const config::Config& config;  // As at boot. Ports and addresses change only with a restart.
  ImageSupervisor& supervisor;
  ConsoleLog& log;
  NicDevice& nic;
  broker::SharedState& shared;
  FlowSteering& steering;
  AddressBroadcast& address_broadcast;
  Fibers& fibers;
  DiskStorage* storage;  // Null without a disk.
  net::Settings network;
  FlowDigest::Key digest_key;
};

}  // namespace ternmq::unikernel
