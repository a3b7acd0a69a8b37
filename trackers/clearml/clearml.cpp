#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <stoker/internal/tracking.h>

#include <chrono>
#include <cmath>
#include <limits>
#include <optional>
#include <stoker/plugin.hpp>

#include "cloning.hpp"
#include "common/run_files.hpp"
#include "names.hpp"
#include "outputs.hpp"

namespace clearml {
namespace {

// The task's Info tab shows these.
Json properties_of(const stoker::TrackedRun& run) {
  const Json summary = trackers::json_file(run, "run.json");
  const Json versions = trackers::object_in(summary, "versions");
  const auto words = trackers::latest_start(run).value("words", std::vector<std::string>());
  Json properties{{"stoker_run", run.id()},
                  {"stoker_version", trackers::text_in(versions, "stoker")},
                  {"command", fmt::format("{}", fmt::join(words, " "))},
                  {"hostname", undated(run.host())},
                  {"folder", run.folder()}};
  properties.update(trackers::object_in(summary, "machine"));
  if (const Json gpu = trackers::object_in(versions, "gpu"); !gpu.empty()) {
    properties.update({{"gpu_type", gpu.at("card")}, {"gpu_driver_version", gpu.at("driver")}});
  }
  return properties;
}

class ClearMl {
 public:
  static constexpr const char* help =
      "Logs the run as a ClearML task. The credentials come from ClearML's environment variables "
      "or clearml.conf.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("api_server",
                     "The URL of ClearML's API server. The default comes from CLEARML_API_HOST "
                     "or clearml.conf.")
            .resumable(),
        Option::text("files_server",
                     "The URL of ClearML's file server. The default comes from "
                     "CLEARML_FILES_HOST or clearml.conf, or else is derived from `api_server`.")
            .resumable(),
        Option::text("web_server",
                     "The URL of ClearML's web app, which is used only for the link to the task. "
                     "The default comes from CLEARML_WEB_HOST or clearml.conf, or else is "
                     "derived from `api_server`.")
            .resumable(),
        Option::text("project",
                     R"(The ClearML project, which is created if it doesn't exist. A "/" in the )"
                     "name makes a subproject.")
            .defaults_to("Stoker")
            .resumable(),
        Option::text("tags", "Tags for the ClearML task.").list().defaults_to("[]").resumable()};
  }

  explicit ClearMl(const stoker::Context& context)
      : host_(context.host),
        session_(host_, Account(context.options)),
        project_(project_name(context.options.get<std::string>("project"))),
        tags_(context.options.get<std::vector<std::string>>("tags")) {}

  std::string destination() const {
    return trackers::without_credentials(session_.account().api_server) + " " + project_;
  }

  std::string check() {
    find_project();
    session_.try_upload();
    return trackers::without_credentials(session_.account().api_server) +
           " accepts the credentials and an upload";
  }

  std::string fetch() { return trackers::dumped(fetch_clone(session_)); }

  void open(stoker::TrackedRun run) {
    run_ = run;
    starts_ = Starts(run);
    const std::string id = run.recall("task").empty() ? starts_.agents_task() : run.recall("task");
    task_.emplace(session_, id.empty() ? find_or_create_task() : id);
    run.remember("task", task_->id());
    const std::string project = task_->read({"project"}).value("project", "*");
    const std::string& web = session_.account().web_server;
    run.show_url(web.empty()
                     ? "task " + task_->id()
                     : fmt::format("{}/projects/{}/experiments/{}/output/log",
                                   trackers::without_credentials(web), project, task_->id()));
  }

  void on_start(const stoker::Event& event) {
    // The agent has started its task, so any other state is an abort, unless an END has set it.
    if (const std::string state = run_.recall("state");
        !starts_.is_agents(event.time) || (!state.empty() && state != "running")) {
      reopen();
    }
    if (run_.recall("state") != "running") {
      run_.remember("state", "running");
      run_.remember("start_time", std::to_string(event.milliseconds()));
    }
    describe_config(*task_, run_, event);
    task_->add_to_runtime(properties_of(run_));
    if (starts_.is_agents(event.time)) {
      replace_originals_tag();
    }
  }

  void on_metric(const stoker::Event& event) {
    if (event.is_repeat) {
      return;
    }
    // The server can store only finite floats, and a 0 in this value's place would mislead.
    if (!(std::abs(event.value) <= std::numeric_limits<float>::max())) {
      add_line(event, "warning",
               fmt::format("{} is {} at step {}", event.name, event.value, event.step));
      return;
    }
    const Series series = series_of(event.name);
    points_ += line_of(event.milliseconds(), "training_stats_scalar",
                       {{"metric", series.metric},
                        {"variant", series.variant},
                        {"iter", event.step},
                        {"value", event.value}});
  }

  // The agent sends what the command prints.
  void on_log(const stoker::Event& event) {
    if (!starts_.is_agents(event.time)) {
      add_line(event, event.name == "output" ? "info" : event.name, std::string(event.text));
    }
  }

  void on_text(const stoker::Event& event) {
    add_line(event, "info", fmt::format("{} at step {}:\n{}", event.name, event.step, event.text));
  }

  // Log lines go last: unlike points, they would be stored twice if a retry sent them again.
  void flush() {
    send_events(std::exchange(points_, {}));
    send_events(std::exchange(lines_, {}));
  }

  void on_upload(const stoker::Event& event) {
    const Outputs outputs(session_, *task_, trackers::file_name_for(project_) + "/" + task_->id(),
                          host_);
    if (event.kind == STOKER_EVENT_START && !starts_.is_agents(event.time)) {
      describe_code(*task_, run_, host_);
    } else if (event.kind == STOKER_EVENT_IMAGE) {
      outputs.add_image(event);
    } else if (event.kind == STOKER_EVENT_FILE) {
      outputs.add_file(event);
    } else if (event.kind == STOKER_EVENT_MODEL) {
      outputs.add_model(event);
    }
  }

  void on_end(const stoker::Event& event) {
    // The server counts a duration from its own clock, which under `sync` is not the run's.
    const std::int64_t milliseconds = number_noted("duration") + event.milliseconds() -
                                      number_noted("start_time", event.milliseconds());
    const std::int64_t seconds = milliseconds / 1000;
    task_->add_to_runtime(
        {{"duration",
          fmt::format("{}h{:02}m{:02}s", seconds / 3600, seconds / 60 % 60, seconds % 60)},
         {"ended",
          fmt::format("{:%F %T} UTC", fmt::gmtime(static_cast<std::time_t>(event.time)))}});
    task_->call("tasks.ping", Json::object()).data();
    task_
        ->call("tasks." + std::string(event.name),
               {{"force", true},
                {"status_reason", event.name},
                {"status_message", undated(std::string(event.text))}})
        .data();
    run_.remember("state", std::string(event.name));
    run_.remember("duration", std::to_string(milliseconds));
    run_.remember("start_time", "");
  }

  void poll() {
    constexpr std::chrono::seconds ping_interval(30);
    if (run_.recall("state") != "running") {
      return;
    }
    notice_abort();
    if (const auto now = std::chrono::steady_clock::now(); now >= next_ping_) {
      task_->call("tasks.ping", Json::object()).data();
      next_ping_ = now + ping_interval;
    }
  }

 private:
  std::int64_t number_noted(const char* key, std::int64_t fallback = 0) const {
    const std::string note = run_.recall(key);
    return note.empty() ? fallback : std::stoll(note);
  }

  std::string find_project() {
    const Json found = session_
                           .call("projects.get_all", {{"name", exact_pattern(project_)},
                                                      {"only_fields", {"id"}},
                                                      {"search_hidden", true}})
                           .data();
    return found.at("projects").empty() ? "" : found.at("projects").front().at("id");
  }

  std::string find_or_create_project() {
    if (std::string id = find_project(); !id.empty()) {
      return id;
    }
    const Session::Answer made =
        session_.call("projects.create", {{"name", project_}, {"description", ""}});
    return made.is(400, 801) ? find_project() : made.data().at("id").get<std::string>();
  }

  // The run's tag finds a task that an earlier try created without getting the answer.
  std::string find_or_create_task() {
    const std::string project = find_or_create_project();
    const std::string own_tag = "stoker-" + run_.id();
    const Json found =
        session_
            .call("tasks.get_all", {{"tags", {own_tag}},
                                    {"project", {project}},
                                    {"only_fields", {"id", "tags", "parent", "runtime"}},
                                    {"order_by", {"created"}},
                                    {"search_hidden", true}})
            .data();
    for (const Json& task : found.at("tasks")) {
      // A server that doesn't know a filter matches everything, and a clone has its original's
      // tags.
      const bool is_clone =
          !trackers::text_in(task, "parent").empty() &&
          trackers::text_in(trackers::object_in(task, "runtime"), "stoker_run") != run_.id();
      if (std::ranges::count(task.value("tags", std::vector<std::string>()), own_tag) > 0 &&
          !is_clone) {
        return task.at("id");
      }
    }
    std::vector<std::string> tags{own_tag};
    std::ranges::transform(tags_, std::back_inserter(tags), undated);
    if (!run_.group().empty()) {
      tags.push_back(undated(run_.group()));
    }
    const Json task{{"name", long_enough(run_.name())},
                    {"type", "training"},
                    {"project", project},
                    {"tags", tags},
                    {"system_tags", {"development"}}};
    return session_.call("tasks.create", task).data().at("id");
  }

  void replace_originals_tag() {
    auto tags = task_->read({"tags"}).value("tags", std::vector<std::string>());
    std::erase_if(tags, [&](const std::string& tag) {
      return tag.starts_with("stoker-") && tag.size() == std::string("stoker-" + run_.id()).size();
    });
    std::ranges::transform(tags, tags.begin(), undated);
    tags.push_back("stoker-" + run_.id());
    task_->edit({{"tags", tags}});
  }

  void reopen() {
    if (task_->read().value("status", "") != "in_progress") {
      task_->call("tasks.started", {{"force", true}}).data();
    }
  }

  // Reopens a task that the server has timed out. Stops the run if anyone else stopped the task.
  void notice_abort() {
    const Json task = task_->read({"status_message"});
    const std::string status = task.value("status", "");
    const std::string message = task.value("status_message", "");
    if (status == "stopped" && message.starts_with("Forced stop (non-responsive)")) {
      reopen();
    } else if (status != "in_progress" || message == "stopping") {
      run_.request_stop(status == "created" ? "the task was reset" : "the task was aborted");
    }
  }

  std::string line_of(std::int64_t milliseconds, const char* type, Json fields) const {
    fields.update({{"task", task_->id()}, {"type", type}, {"timestamp", milliseconds}});
    return trackers::dumped(fields) + "\n";
  }

  // The server orders lines by their time alone. The newline keeps one from being taken for a date.
  void add_line(const stoker::Event& event, std::string_view level, const std::string& text) {
    const std::int64_t time = std::max(event.milliseconds(), number_noted("line_time") + 1);
    run_.remember("line_time", std::to_string(time));
    lines_ += line_of(time, "log",
                      {{"msg", text.ends_with('\n') ? text : text + "\n"},
                       {"level", level},
                       {"worker", undated(run_.host())}});
  }

  void send_events(std::string lines) {
    // Bad data also gives status 500, on every try. The count is static, since any error destroys
    // this instance.
    constexpr int most_server_errors = 3;
    static int server_errors = 0;
    if (lines.empty()) {
      return;
    }
    const Session::Answer answer = session_.add_events(std::move(lines));
    const bool may_be_bad_data =
        answer.is(500, 100) || (answer.is(500, 0) && answer.body.contains("meta"));
    server_errors = may_be_bad_data ? server_errors + 1 : 0;
    if (answer.response.status == 400 || may_be_bad_data) {
      task_->read();
    }
    if (server_errors >= most_server_errors) {
      throw stoker::Refused(answer.response.server + " keeps failing on these events");
    }
    // Warn only a few times, since each warning becomes an event itself.
    static int warnings_left = 10;
    if (const Json data = answer.data(); data.value("errors", 0) > 0 && warnings_left-- > 0) {
      host_.warn(fmt::format("the server has refused {} of a batch's events: {}",
                             data.value("errors", 0),
                             trackers::dumped(data.value("errors_info", Json()))));
    }
  }

  stoker::Host host_;
  Session session_;
  std::string project_;
  std::vector<std::string> tags_;
  stoker::TrackedRun run_;
  std::optional<Task> task_;
  Starts starts_;
  std::string points_;
  std::string lines_;
  std::chrono::steady_clock::time_point next_ping_;
};

const stoker_plugin* plugin() {
  static const stoker_plugin described = [] {
    stoker_plugin tracker = *stoker::detail::tracker_plugin<ClearMl>("clearml");
    tracker.extension = [](const char* name) -> const void* {
      static const stoker_clone_source source{sizeof(stoker_clone_source),
                                              stoker::detail::lend_text<ClearMl, &ClearMl::fetch>};
      return std::string_view(name) == STOKER_CLONE_SOURCE_EXTENSION ? &source : nullptr;
    };
    return tracker;
  }();
  return &described;
}

}  // namespace
}  // namespace clearml

STOKER_DETAIL_ENTRY(STOKER_KIND_TRACKER, clearml::plugin())
