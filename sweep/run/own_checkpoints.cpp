#include "sweep/run/own_checkpoints.hpp"

#include <utility>

namespace hpsweep {

void OwnCheckpoints::adopt(const std::string& path, const CallCounts& calls) {
  peers_.check_same_checkpoint(path, calls);
  run_.agenda.add(action::AdoptCheckpoint{path, peers_.name_checkpoints()});
}

std::optional<Checkpoint> OwnCheckpoints::take_adopted(int epoch) {
  if (adopted_) adopted_->epoch = epoch;
  return std::exchange(adopted_, std::nullopt);
}

void OwnCheckpoints::commit_between_reports(const std::string& path, const CallCounts& calls) {
  adopt(path, calls);
  run_.agenda.then([this](double now) {
    run_.agenda.send(
        run_.saves.commit_between_reports(take_adopted(run_.epochs.done()).value(), now));
  });
}

void OwnCheckpoints::commit_on_request(const std::string& path, const CallCounts& calls,
                                       double asked_at) {
  adopt(path, calls);
  run_.agenda.then([this, asked_at](double now) {
    run_.agenda.send(
        run_.saves.commit(take_adopted(run_.epochs.done()).value(), now - asked_at, now));
  });
}

void OwnCheckpoints::hold(const std::string& path, const CallCounts& calls) {
  held_ = {path, run_.epochs.done(), calls};
}

bool OwnCheckpoints::commit_held() {
  const auto held = std::exchange(held_, std::nullopt);
  if (!held) return false;
  peers_.note_passed(held->calls);
  adopt(held->path, held->calls);
  run_.agenda.then([this, epoch = held->epoch](double now) {
    run_.agenda.send(run_.saves.commit(take_adopted(epoch).value(), 0, now));
  });
  return true;
}

}  // namespace hpsweep
