#pragma once

// What passes between a rank and a keeper, over the packet socket that is the keeper's standard
// input. Any packet from the rank asks for SIGTERM; the socket's end asks for SIGKILL.
// python/hpsweep/_preload/keeper.py sends some of the events too.
namespace hpsweep {

// The keeper is given the program's standard input as this descriptor.
constexpr int program_input = 3;

struct KeeperEvent {
  enum class Kind {
    started,          // With the process id.
    bad_directory,    // With errno.
    bad_program,      // With errno.
    job_signalled,    // SLURM or someone has sent SIGTERM or SIGINT to all the job's processes.
    ended,            // With the status from wait(). No descendant is left.
    adopted,          // With the keeper's own process id, if a fork server has started it.
    preload_conflict  // From a forked program. With a PreloadConflict's reason, and then its cause.
  };
  Kind kind = Kind::started;
  int value = 0;
};

}  // namespace hpsweep
