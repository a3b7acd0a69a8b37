#include "supervisor/script/messages.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/memory.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::supervisor {
namespace {

// Returns "" for what is not worth a line.
std::string notice_text(const std::string& kind, int signal, const std::string& library) {
  if (kind == "forked") {
    return library + " called fork, whose child can deadlock in a process that has threads";
  }
  if (kind == "fork_denied") {
    return library + R"( called fork, which was denied; set runtime.fork = "warn" to allow it)";
  }
  if (kind == "draws") {
    return "a DataLoader's workers draw random numbers, which no checkpoint holds, so this resume "
           R"(is not exact; start runs with script.loader = "stoker", whose draws repeat)";
  }
  if (kind == "patches_fork") {
    return "if a fork hangs, suspect these libraries, which run their own code at every fork: " +
           library;
  }
  // Every worker of a DataLoader gets PyTorch's handlers.
  if (std::ranges::count(os::all_request_signals, signal) == 0 ||
      library.ends_with("/libtorch_python.so")) {
    return "";
  }
  const std::string name = os::signal_name(signal);
  return kind == "ignores"
             ? fmt::format("{} now ignores {}; Stoker still acts on it", library, name)
             : fmt::format("{} installed a handler for {}", library, name);
}

Value media_record(const std::vector<Value>& message) {
  const std::string& kind = message.at(0).text();
  Value body = Value::table(
      {{"type", kind}, {"step", message.at(1).count()}, {"name", message.at(2).text()}});
  body.set(kind == "text" ? "text" : "file", message.at(3).text());
  if (kind == "image") {
    body.set("width", message.at(4).count());
    body.set("height", message.at(5).count());
  }
  return body;
}

Value without_secrets(const Value& scalars, const Secrets& secrets) {
  Value masked = Value::table();
  for (const auto& [key, value] : scalars.entries()) {
    std::string text = value.text_or("");
    secrets.hide_in(text);
    masked.set(key, text.empty() ? value : Value(text));
  }
  return masked;
}

}  // namespace

ScriptMessages::ScriptMessages(const Log& log)
    : log_(&log), memory_(os::make_shared_memory("stoker-messages")) {}

ScriptMessages::News ScriptMessages::read(bool to_the_end) {
  constexpr std::uint64_t most_at_once = 1U << 20U;
  News news;
  const std::uint64_t waiting =
      os::shared_memory_size(memory_) - static_cast<std::uint64_t>(offset_);
  std::string fresh(to_the_end        ? waiting
                    : log_->is_full() ? 0
                                      : std::min(waiting, most_at_once),
                    '\0');
  if (fresh.empty() || ::pread(memory_.get(), fresh.data(), fresh.size(), offset_) <= 0) {
    return news;
  }
  offset_ += std::ssize(fresh);
  ::fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, offset_);
  std::vector<std::string> lines = split(unfinished_ + fresh, '\n');
  unfinished_ = std::move(lines.back());
  lines.pop_back();
  for (const std::string& line : lines) {
    // A line is torn if its sender was killed while it wrote.
    if (const auto message = line.empty() ? std::nullopt : parse_json(escape_invalid_utf8(line))) {
      try {
        handle(message->items(), news);
      } catch (const std::exception&) {
        log_->warn("a process of the script has sent a garbled message, which is dropped");
      }
    }
  }
  record_scalars();
  return news;
}

void ScriptMessages::handle(const std::vector<Value>& message, News& news) {
  const std::string& kind = message.at(0).text();
  const Value& first = message.at(1);
  if (kind == "scalar") {
    add_scalar(first.count(), message.at(2).text(), message.at(3).real());
  } else if (kind == "text" || kind == "image" || kind == "file") {
    record(media_record(message));
  } else if (kind == "log") {
    record(ipc::log_record(first.text(), message.at(2).text()));
  } else if (kind == "notice") {
    const auto signal = static_cast<int>(message.at(2).integer());
    const std::string text = notice_text(first.text(), signal, message.at(3).text());
    Value body = ipc::log_record(
        first.text().starts_with("fork") || first.text() == "draws" ? "warning" : "info", text);
    body.set("once", true);
    record(text.empty() ? Value() : body);
  } else if (kind == "versions") {
    record(Value::table({{"type", "versions"}, {"python", first}}));
  } else if (kind == "hyperparameters") {
    record(Value::table({{"type", kind}, {"values", without_secrets(first, *log_->secrets)}}));
  } else if (kind == "error") {
    ScriptError& error = news.errors.emplace_back(ScriptError{
        static_cast<pid_t>(first.integer()), message.at(2).text(), message.at(3).boolean()});
    log_->secrets->hide_in(error.text);
  } else if (kind == "resumed") {
    news.events.emplace_back(event::ScriptResumed{first.count()});
  } else if (kind == "loss") {
    record(
        Value::table({{"type", kind}, {"step", first.count()}, {"value", message.at(2).real()}}));
  } else if (kind == "restored") {
    record_scalars();
    record(Value::table({{"type", "resume"},
                         {"step", first.count()},
                         {"is_nondeterministic", message.at(2).boolean()}}));
    news.events.emplace_back(event::ScriptRestored{first.count()});
  } else if (kind == "can_save") {
    news.events.emplace_back(event::ScriptCanSave{first.boolean()});
  } else if (kind == "part") {
    saved_request_ =
        first["error"].text().empty() ? std::max(saved_request_, first["request"].count()) : 0;
    news.events.emplace_back(
        event::ScriptPart{first["step"].count(), first["transaction"].text(),
                          first["request"].count(), static_cast<unsigned>(first["rank"].count()),
                          static_cast<unsigned>(first["ranks"].count()), first["is_last"].boolean(),
                          first["seconds"].real(), first["manifest"], first["error"].text()});
  } else if (kind == "snapshot") {
    record_scalars();
    news.events.emplace_back(ipc::SnapshotTaken{{first["number"].count(), first["step"].count()},
                                                static_cast<unsigned>(first["ranks"].count()),
                                                first["seconds"].real(),
                                                first["is_sound"].boolean(),
                                                first["shortage"].text()});
  } else if (kind == "code") {
    std::ranges::copy(first.texts(), std::back_inserter(news.source_files));
  } else {
    ipc::throw_garbled();
  }
}

// A Trainer's value comes twice if its logger also writes it to TensorBoard.
void ScriptMessages::add_scalar(std::uint64_t step, const std::string& name, double value) {
  if (std::exchange(latest_step_, step) != step) {
    record_scalars();
    values_of_step_.clear();
  }
  const auto [known, is_new] = values_of_step_.try_emplace(name, value);
  if (!is_new && std::exchange(known->second, value) == value) {
    return;
  }
  if (scalars_.is_null()) {
    scalars_ = Value::table({{"type", "metrics"}, {"step", step}, {"by_script", true}});
  }
  scalars_.slot("values").set(name, value);
}

void ScriptMessages::record(Value body) {
  if (!body.is_null()) {
    log_->secrets->hide_in_record(body);
    log_->record(body);
  }
}

void ScriptMessages::record_scalars() { record(std::exchange(scalars_, Value())); }

}  // namespace stoker::supervisor
