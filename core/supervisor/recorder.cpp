#include "supervisor/recorder.hpp"

#include <fcntl.h>

#include <map>

namespace stoker::supervisor {
namespace {

// The queue's weights are rough bytes of memory.
constexpr std::size_t record_weight = 1024;
constexpr std::size_t full_weight = 16U << 20U;

}  // namespace

struct Recorder::Files {
  journal::RunFolder folder;
  journal::RunLock lock;
  journal::Writer writer;
  std::map<std::string, os::File> logs;
};

Recorder::Recorder(journal::RunFolder folder, journal::RunLock lock, journal::Writer writer)
    : files_(new Files{std::move(folder), std::move(lock), std::move(writer), {}}) {}

int Recorder::lock_fd() const { return files_->lock.fd().get(); }

void Recorder::record(std::uint64_t attempt, Value body) {
  gathered_.emplace_back(attempt, std::move(body));
}

void Recorder::commit() {
  if (const std::size_t count = gathered_.size(); count > 0) {
    queue_.post(
        [files = files_, records = std::exchange(gathered_, {})] {
          for (const auto& [attempt, body] : records) {
            files->writer.append(attempt, body);
          }
          files->writer.flush();
        },
        count * record_weight);
  }
}

void Recorder::sync_for(std::shared_ptr<link::Channel> asker) {
  commit();
  queue_.post([files = files_, asker = std::move(asker)] {
    files->writer.sync();
    if (!files->writer.incomplete()) {
      asker->send(Value::table({{"type", "synced"}, {"seq", files->writer.last_seq()}}));
    }
  });
}

void Recorder::append_output(const std::string& process, std::string output) {
  const std::size_t weight = output.size() + record_weight;
  queue_.post(
      [files = files_, process, output = std::move(output)] {
        const os::Path path = files->folder.logs() / (process + ".log");
        files->logs.try_emplace(process, path, O_WRONLY | O_CREAT | O_APPEND)
            .first->second.write(output);
      },
      weight);
}

void Recorder::publish(Value status) {
  queue_.post([files = files_, status = std::move(status)] { files->lock.publish(status); },
              record_weight);
}

bool Recorder::is_full() const {
  return queue_.backlog() + gathered_.size() * record_weight >= full_weight;
}

bool Recorder::finish(std::function<void()> tidy, Value summary, double timeout_seconds) {
  // First, since on a full disk it frees the room for the rest.
  queue_.post(std::move(tidy));
  commit();
  queue_.post([files = files_] { files->writer.sync(); });
  queue_.post(
      [files = files_, summary = std::move(summary)] { files->folder.write_summary(summary); });
  return queue_.wait_for_backlog(0, timeout_seconds);
}

}  // namespace stoker::supervisor
