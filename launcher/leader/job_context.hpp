#pragma once

#include "launcher/leader/transport.hpp"
#include "launcher/system/disk_timer.hpp"
#include "launcher/views/views.hpp"
#include "sweep/control/relay.hpp"

namespace hpsweep {

struct LaunchOptions {
  bool fresh = false, retry_failed = false, join = false;
};

// What rank 0 has for as long as its job lasts, whether it leads the sweep or follows.
struct JobContext {
  JobContext(World& ranks, const Config& read, const std::string& stored, const slurm::Plan& placed,
             const LaunchOptions& flags, Relay own)
      : config(read),
        config_text(stored),
        plan(placed),
        options(flags),
        world(ranks),
        transport(ranks, placed, read.trial),
        relay(std::move(own)),
        views(read, placed, relay.job()) {}

  const Config& config;
  const std::string& config_text;
  const slurm::Plan& plan;
  LaunchOptions options;
  World& world;
  Transport transport;
  Relay relay;
  Views views;
  std::shared_ptr<DiskTimer> disk = std::make_shared<DiskTimer>();
  bool has_told_of_disk = false;

  [[nodiscard]] Time now() const { return {transport.now(), unix_seconds()}; }

  // The orders come from this job's own coordinator, or from another job's.
  void carry_out(const Orders& orders) {
    relay.receive(orders, now());
    transport.send(orders);
  }

  // Call it often.
  void tell_of_disk() {
    const auto seconds = disk->take_median();
    if (seconds && *seconds >= DiskIsSlow::least_seconds && !std::exchange(has_told_of_disk, true))
      send_to_coordinator(world, DiskIsSlow{*seconds});
  }

  // Calls `meanwhile` while it waits, which must keep the transport going.
  void await(BackgroundQueue& writer, std::string_view what, const std::function<void()>& meanwhile,
             double seconds = 600) const {
    for (const double began = transport.now(); !writer.wait(0.002);) {
      meanwhile();
      if (transport.now() - began > seconds)
        fail("writing {} has not ended after {}; check whether the file system hangs", what,
             duration_text(seconds));
    }
    writer.rethrow();
  }
};

}  // namespace hpsweep
