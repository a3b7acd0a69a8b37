#include <chrono>
#include <cmath>
#include <limits>
#include <stoker/plugin.hpp>

#include "common/text.hpp"
#include "names.hpp"
#include "session.hpp"

namespace clearml {
namespace {

Json hyperparameters(const stoker::Event& start) {
  Json list = Json::array();
  for (const stoker_value* setting : start.settings) {
    const std::string_view key = setting->key;
    const std::size_t dot = key.find('.');
    const std::map<stoker_value_type, const char*> types{{STOKER_VALUE_BOOLEAN, "bool"},
                                                         {STOKER_VALUE_INTEGER, "int"},
                                                         {STOKER_VALUE_REAL, "float"},
                                                         {STOKER_VALUE_TEXT, "str"}};
    list.push_back({{"section", dot == std::string_view::npos ? "General" : key.substr(0, dot)},
                    {"name", key.substr(dot + 1)},
                    {"value", undated(trackers::setting_text(*setting))},
                    {"type", types.at(setting->type)}});
  }
  return list;
}

class ClearMl {
 public:
  static constexpr const char* help =
      "Logs the run as a ClearML task, with the credentials of ClearML's variables or "
      "clearml.conf.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("api_server", "By default as ClearML's variables or clearml.conf say.")
            .resumable(),
        Option::text("files_server", "Likewise, or else derived from `api_server`.").resumable(),
        Option::text("web_server", "Likewise; only for the task's URL.").resumable(),
        Option::text("project", "Created if need be; a '/' makes a subproject.")
            .defaults_to("Stoker")
            .resumable(),
        Option::text("tags", "Of the task.").list().defaults_to("[]").resumable()};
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
    session_.require_files_server();
    return trackers::without_credentials(session_.account().api_server) +
           " accepts the credentials";
  }

  void open(stoker::TrackedRun run) {
    run_ = run;
    task_ = run.recall("task");
    task_ = task_.empty() ? find_or_create_task() : task_;
    run.remember("task", task_);
    project_id_ = look_at_task().value("project", "*");
    const std::string& web = session_.account().web_server;
    run.show_url(web.empty() ? "task " + task_
                             : fmt::format("{}/projects/{}/experiments/{}/output/log",
                                           trackers::without_credentials(web), project_id_, task_));
  }

  void on_start(const stoker::Event& event) {
    reopen();
    run_.remember("state", "running");
    const Json configuration{{"name", "config.toml"}, {"value", event.text}, {"type", "toml"}};
    edit("tasks.edit_hyper_params", {{"hyperparams", hyperparameters(event)}, {"force", true}});
    edit("tasks.edit_configuration",
         {{"configuration", Json::array({configuration})}, {"force", true}});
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
    points_ += line_of(event, "training_stats_scalar",
                       {{"metric", series.metric},
                        {"variant", series.variant},
                        {"iter", event.step},
                        {"value", event.value}});
  }

  void on_log(const stoker::Event& event) {
    add_line(event, event.name == "output" ? "info" : event.name, std::string(event.text));
  }

  void on_text(const stoker::Event& event) {
    add_line(event, "info", fmt::format("{} at step {}:\n{}", event.name, event.step, event.text));
  }

  void on_image(const stoker::Event& event) {
    const std::string url = upload(event, trackers::artifact_path(event, "images", ".png"));
    const Series series = series_of(event.name);
    points_ += line_of(event, "training_debug_image",
                       {{"metric", series.metric},
                        {"variant", series.variant},
                        {"iter", event.step},
                        {"url", url}});
  }

  // Log lines go last: unlike points, they would be stored twice if a retry sent them again.
  void flush() {
    send_events(std::exchange(points_, {}));
    send_events(std::exchange(lines_, {}));
  }

  void on_file(const stoker::Event& event) {
    const std::string file(event.path);
    const std::string url =
        upload(event, trackers::artifact_path(event, "files", trackers::extension_of(event)));
    const Json artifact{{"key", undated(std::string(event.name))},
                        {"type", "custom"},
                        {"mode", "output"},
                        {"uri", url},
                        {"hash", sha256_of(file, host_)},
                        {"content_size", std::filesystem::file_size(file)},
                        {"timestamp", event.milliseconds() / 1000}};
    edit("tasks.add_or_update_artifacts",
         {{"artifacts", Json::array({artifact})}, {"force", true}});
  }

  void on_model(const stoker::Event& event) {
    const std::string url = upload(event, fmt::format("models/step-{:09}.safetensors", event.step));
    // Each models.create makes a new model, so first look for one from an earlier try.
    std::string model;
    const Json found =
        session_.call("models.get_all", {{"task", {task_}}, {"only_fields", {"id", "uri"}}}).data();
    for (const Json& each : found.at("models")) {
      model = each.value("uri", "") == url ? each.value("id", "") : model;
    }
    if (model.empty()) {
      model = edit("models.create", {{"name", long_enough(run_.name())},
                                     {"uri", url},
                                     {"project", project_id_},
                                     {"framework", "safetensors"}})
                  .at("id");
    }
    edit("tasks.add_or_update_model",
         {{"name", "model"}, {"model", model}, {"type", "output"}, {"iteration", event.step}});
  }

  void on_end(const stoker::Event& event) {
    look_at_task();  // throws for a published task, which `force` would change
    run_.remember("state", std::string(event.name));
    run_.remember("reason", std::string(event.text));
    close_task();
  }

  void poll() {
    constexpr std::chrono::seconds ping_interval(30);
    if (run_.recall("state") != "running") {
      return;
    }
    notice_abort();
    if (const auto now = std::chrono::steady_clock::now(); now >= next_ping_) {
      session_.call("tasks.ping", {{"task", task_}}).data();
      next_ping_ = now + ping_interval;
    }
  }

 private:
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
    const Json found = session_
                           .call("tasks.get_all", {{"tags", {own_tag}},
                                                   {"project", {project}},
                                                   {"only_fields", {"id", "tags"}},
                                                   {"order_by", {"created"}},
                                                   {"search_hidden", true}})
                           .data();
    for (const Json& task : found.at("tasks")) {
      // A server that doesn't know a filter matches everything.
      if (std::ranges::count(task.value("tags", std::vector<std::string>()), own_tag) > 0) {
        return task.at("id");
      }
    }
    std::vector<std::string> tags{own_tag};
    std::ranges::transform(tags_, std::back_inserter(tags), undated);
    if (!run_.group().empty()) {
      tags.push_back(undated(run_.group()));
    }
    Json task{{"name", long_enough(run_.name())},
              {"type", "training"},
              {"project", project},
              {"tags", tags},
              {"system_tags", {"development"}}};
    if (!run_.git_commit().empty()) {
      task["script"] = {
          {"repository", ""}, {"entry_point", ""}, {"version_num", run_.git_commit()}};
    }
    return session_.call("tasks.create", task).data().at("id");
  }

  // Throws if the task has been deleted or published, since nothing can be added to it then.
  Json look_at_task() {
    const Json tasks =
        session_
            .call("tasks.get_all", {{"id", {task_}},
                                    {"only_fields", {"status", "status_message", "project"}},
                                    {"search_hidden", true}})
            .data()
            .at("tasks");
    if (tasks.empty() || tasks.front().value("status", "").starts_with("publish")) {
      throw stoker::BadInput(
          fmt::format("the task {} has been {}; name another project{} to deliver to a new one",
                      task_, tasks.empty() ? "deleted" : "published",
                      tasks.empty() ? ", or remove this tracker's files from trackers/," : ""));
    }
    return tasks.front();
  }

  void reopen() {
    if (look_at_task().value("status", "") != "in_progress") {
      session_.call("tasks.started", {{"task", task_}, {"force", true}}).data();
    }
  }

  void close_task() {
    const std::string state = run_.recall("state");
    session_
        .call("tasks." + state, {{"task", task_},
                                 {"force", true},
                                 {"status_reason", state},
                                 {"status_message", undated(run_.recall("reason"))}})
        .data();
  }

  // Reopens a task that the server has timed out. Stops the run if anyone else stopped the task.
  void notice_abort() {
    const Json task = look_at_task();
    const std::string status = task.value("status", "");
    const std::string message = task.value("status_message", "");
    if (status == "stopped" && message.starts_with("Forced stop (non-responsive)")) {
      reopen();
    } else if (status != "in_progress" || message == "stopping") {
      run_.request_stop(status == "created" ? "the task was reset" : "the task was aborted");
    }
  }

  // A task that has ended accepts no changes, so it is reopened for the call.
  Json edit(const std::string& call, Json request) {
    request["task"] = task_;
    Session::Answer answer = session_.call(call, request);
    if (answer.is(400, 110)) {
      notice_abort();
      reopen();
      answer = session_.call(call, request);
      if (const std::string state = run_.recall("state"); !state.empty() && state != "running") {
        close_task();
      }
    } else if (answer.response.status == 400) {
      look_at_task();
    }
    return answer.data();
  }

  std::string upload(const stoker::Event& event, const std::string& path) {
    return session_.upload(std::string(event.path),
                           fmt::format("{}/{}/{}", trackers::file_name_for(project_), task_, path));
  }

  std::string line_of(const stoker::Event& event, const char* type, Json fields) const {
    fields.update({{"task", task_}, {"type", type}, {"timestamp", event.milliseconds()}});
    return trackers::dumped(fields) + "\n";
  }

  // The newline keeps a message from being taken for a date.
  void add_line(const stoker::Event& event, std::string_view level, const std::string& text) {
    lines_ += line_of(event, "log",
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
      look_at_task();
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
  std::string task_;
  std::string project_id_;
  std::string points_;
  std::string lines_;
  std::chrono::steady_clock::time_point next_ping_;
};

}  // namespace
}  // namespace clearml

STOKER_TRACKER("clearml", clearml::ClearMl)
