#include "launcher/leader/job_mailboxes.hpp"

#include <algorithm>
#include "core/base/duration.hpp"
#include "core/base/fields.hpp"

namespace hpsweep {

void JobMailboxes::look_for_jobs() {
  std::set<std::string> listed;
  for (const Connection& connection : list_connections(directory_)) {
    if (connection.term != term_) continue;
    listed.insert(connection.name());
    const auto earlier = jobs_.find(connection.job);
    if (known_.contains(connection.name()) ||
        (earlier != jobs_.end() && earlier->second.connection.number >= connection.number))
      continue;
    has_had_jobs_ = true;
    jobs_.insert_or_assign(connection.job,
                           Job{connection, MailboxReader(connection.to_leader(directory_)),
                               std::make_shared<MailboxWriter>(connection.to_job(directory_))});
  }
  known_ = std::move(listed);
}

void JobMailboxes::poll(double now, const std::function<void(const Event&)>& handle,
                        const std::function<double(const std::string&)>& read_interval) {
  constexpr double look_seconds = 0.5, offer_seconds = 0.1;
  if (now < due_at_) return;
  if (now >= look_at_) {
    look_at_ = now + look_seconds;
    look_for_jobs();
  }
  std::vector<std::string> due;
  for (const auto& [name, job] : jobs_) {
    if (now >= job.due_at) due.push_back(name);
  }
  std::ranges::stable_sort(due, {}, [&](const std::string& name) { return jobs_.at(name).due_at; });
  const double began = steady_seconds();
  // Any event may remove any job.
  for (const std::string& name : due) {
    // On a slow disk, the leader's own ranks are served between two reads.
    if (steady_seconds() - began > 0.02) break;
    if (!jobs_.contains(name)) continue;
    const auto lines = jobs_.at(name).reader.read();
    for (const std::string& line : lines.value_or(std::vector<std::string>{})) {
      if (!jobs_.contains(name)) break;
      jobs_.at(name).has_offered = true;
      auto message = decode<ToLeader>(line);
      if (auto* offer = std::get_if<Offer>(&message)) {
        handle(event::SlotsOffered{std::move(*offer)});
      } else {
        handle(event::Relayed{name, std::move(std::get<Batch>(message))});
      }
    }
    const auto job = jobs_.find(name);
    if (job == jobs_.end()) continue;
    if (job->second.has_offered) {
      job->second.due_at = now + read_interval(name);
    } else if (known_.contains(job->second.connection.name())) {
      // A job that was killed before its offer leaves empty files, so the looks grow rare.
      job->second.due_at = now + std::min(offer_seconds * ++job->second.empty_reads, 10.0);
    } else {
      jobs_.erase(job);
    }
  }
  due_at_ = look_at_;
  for (const auto& [name, job] : jobs_) due_at_ = std::min(due_at_, job.due_at);
}

void JobMailboxes::queue(const Effects& effects, double now) {
  for (const auto& [name, orders] : effects.to_jobs) {
    const auto job = jobs_.find(name);
    if (job == jobs_.end()) continue;
    orders_[job->second.writer].push_back(encode(orders));
    // It may have been given a run, whose first report can come at any time.
    job->second.due_at = std::min(job->second.due_at, now + 0.05);
    due_at_ = std::min(due_at_, job->second.due_at);
    if (orders.exit) jobs_.erase(job);  // The job deletes its files once it has read this.
  }
  for (const std::string& name : effects.lost_jobs) {
    const auto job = jobs_.extract(name);
    if (job) job.mapped().connection.remove(directory_);
  }
}

std::function<void()> JobMailboxes::take_delivery() {
  if (orders_.empty()) return nullptr;
  return [orders = std::exchange(orders_, {})] {
    for (const auto& [writer, lines] : orders) writer->write(lines);
  };
}

void JobMailboxes::remove_earlier_terms() const {
  for (const Connection& connection : list_connections(directory_)) {
    if (connection.term != term_) connection.remove(directory_);
  }
}

}  // namespace hpsweep
