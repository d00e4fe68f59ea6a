#include "launcher/leader/job_mailboxes.hpp"

#include <algorithm>
#include "core/base/fields.hpp"

namespace hpsweep {

bool JobMailboxes::Outlet::add(const std::vector<std::string>& lines) {
  const std::lock_guard lock(mutex_);
  lines_.insert(lines_.end(), lines.begin(), lines.end());
  return !std::exchange(is_writing_, true);
}

std::vector<std::string> JobMailboxes::Outlet::take() {
  const std::lock_guard lock(mutex_);
  is_writing_ = !lines_.empty();
  return std::exchange(lines_, {});
}

void JobMailboxes::Outlet::write_all(DiskTimer& timer) {
  for (auto lines = take(); !lines.empty(); lines = take()) {
    const DiskTimer::Access access(timer);
    writer_.write(lines);
  }
}

void JobMailboxes::take_connections(const std::vector<Connection>& connections) {
  std::set<std::string> listed;
  for (const Connection& connection : connections) {
    if (connection.term != term_) continue;
    listed.insert(connection.name());
    const auto earlier = jobs_.find(connection.job);
    if (known_.contains(connection.name()) ||
        (earlier != jobs_.end() && earlier->second.connection.number >= connection.number))
      continue;
    has_had_jobs_ = true;
    jobs_.insert_or_assign(
        connection.job,
        Job{connection, std::make_shared<MailboxReader>(connection.to_leader(directory_)),
            std::make_shared<Outlet>(connection.to_job(directory_))});
  }
  known_ = std::move(listed);
}

void JobMailboxes::take_lines(const std::string& name,
                              const std::function<void(const Event&)>& handle) {
  for (const std::string& line : jobs_.at(name).read.get()) {
    if (!jobs_.contains(name)) return;
    jobs_.at(name).has_offered = true;
    auto message = decode<ToLeader>(line);
    if (auto* offer = std::get_if<Offer>(&message)) {
      handle(event::SlotsOffered{std::move(*offer)});
    } else {
      handle(event::Relayed{name, std::move(std::get<Batch>(message))});
    }
  }
}

void JobMailboxes::poll(double now, const std::function<void(const Event&)>& handle,
                        const std::function<double(const std::string&)>& read_interval) {
  constexpr double look_seconds = 0.5, offer_seconds = 0.1, answer_seconds = 0.002;
  if (now < due_at_) return;
  writers_->rethrow();
  if (is_ready(look_)) take_connections(look_.get());
  if (!look_.valid() && now >= look_at_) {
    look_at_ = now + look_seconds;
    look_ = readers_.ask([directory = directory_] { return list_connections(directory); });
  }

  std::vector<std::string> answered;
  for (const auto& [name, job] : jobs_) {
    if (is_ready(job.read)) answered.push_back(name);
  }
  // Any event may remove any job.
  for (const std::string& name : answered) {
    if (jobs_.contains(name)) take_lines(name, handle);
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

  due_at_ = look_.valid() ? now + 5 * answer_seconds : look_at_;
  for (auto& [name, job] : jobs_) {
    if (!job.read.valid() && now >= job.due_at) {
      job.read = readers_.ask([reader = job.reader, timer = timer_] {
        const DiskTimer::Access access(*timer);
        return reader->read().value_or(std::vector<std::string>{});
      });
    }
    due_at_ = std::min(due_at_, job.read.valid() ? now + answer_seconds : job.due_at);
  }
}

void JobMailboxes::queue(const Effects& effects, double now) {
  for (const auto& [name, orders] : effects.to_jobs) {
    const auto job = jobs_.find(name);
    if (job == jobs_.end()) continue;
    orders_[job->second.outlet].push_back(encode(orders));
    // It may have been given a run, whose first report can come at any time.
    job->second.due_at = std::min(job->second.due_at, now + 0.05);
    due_at_ = std::min(due_at_, job->second.due_at);
    if (orders.exit) jobs_.erase(job);  // The job deletes its files once it has read this.
  }
  for (const std::string& name : effects.lost_jobs) {
    const auto job = jobs_.extract(name);
    if (!job) continue;
    writers_->post(
        [lost = job.mapped().connection, directory = directory_] { lost.remove(directory); });
  }
}

std::function<void()> JobMailboxes::take_delivery() {
  if (orders_.empty()) return nullptr;
  return [orders = std::exchange(orders_, {}), writers = writers_, timer = timer_] {
    for (const auto& [outlet, lines] : orders) {
      if (outlet->add(lines)) writers->post([outlet, timer] { outlet->write_all(*timer); });
    }
  };
}

void JobMailboxes::remove_earlier_terms() {
  writers_->post([directory = directory_, term = term_] {
    for (const Connection& connection : list_connections(directory)) {
      if (connection.term != term) connection.remove(directory);
    }
  });
}

}  // namespace hpsweep
