#pragma once

#include "launcher/system/timeouts.hpp"
#include "launcher/worker/gpu_sampler.hpp"
#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

// What each rank's main thread does while its worker trains: it sends heartbeats, output and
// signals to the coordinator, and passes the coordinator's word on to the worker.
class Monitor {
 public:
  static constexpr double tick_seconds = 0.025;

  // An idle rank has no runner.
  Monitor(RankContext& context, Runner* runner, Capture& capture);

  void tick();
  // For every rank but the coordinator's: ticks until it is told to shut down. Throws if the
  // coordinator is frozen or gone.
  void run();

 private:
  void poll_messages();
  void forward_signals();
  void look_for_scripts_warning(double now);
  void send_heartbeat(double now);
  double starved_share(double now);
  void check_coordinator(double now) const;

  RankContext& context_;
  Runner* runner_;
  Capture& capture_;
  std::optional<GpuSampler> gpu_sampler_;
  AwakeClock clock_;
  std::uint64_t heartbeats_ = 0;
  double active_at_ = 0, heartbeat_at_ = 0, heard_at_ = 0, next_look_at_ = 0;
  std::map<int, int> signals_sent_;
  Seat* leaving_seat_ = nullptr;  // Its slot is closed, and the worker may still be in it.
  RunId reported_error_in_ = 0;
  std::optional<double> ack_due_at_;
  bool dismissed_ = false;

  struct {
    int task = 0;
    double began = 0, waited = 0;
  } starving_;
};

}  // namespace hpsweep
