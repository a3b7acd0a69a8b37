#include <fmt/ranges.h>

#include <bit>
#include <clocale>
#include <cmath>
#include <cstdint>
#include <cwchar>
#include <cwctype>
#include <map>
#include <span>
#include <stoker/plugin.hpp>

#include "common/run_files.hpp"
#include "common/text.hpp"
#include "server.hpp"

namespace mlflow {
namespace {

constexpr std::size_t most_metrics = 1000;  // in one request
constexpr std::size_t most_params = 100;

bool is_letter(std::string_view character) {
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  wint_t code = static_cast<unsigned char>(character.front()) & (0xFFU >> (character.size() + 1));
  for (const char byte : character.substr(1)) {
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  return unicode != nullptr && ::iswalpha_l(code, unicode) != 0;
}

// Replaces the characters that MLflow rejects, since one bad key fails its whole request.
std::string valid_key(std::string_view name) {
  constexpr std::size_t longest = 240;
  std::string key;
  for (std::string_view rest = name; !rest.empty() && key.size() < longest;) {
    const auto first = static_cast<unsigned char>(rest.front());
    const std::string_view character =
        rest.substr(0, static_cast<std::size_t>(std::max(std::countl_one(first), 1)));
    rest.remove_prefix(character.size());
    const bool opens_segment = key.empty() || key.ends_with('/');
    const bool is_valid =
        first > 127 ? is_letter(character)
                    : std::isalnum(first) != 0 ||
                          std::string_view(" _-:").find(character) != std::string_view::npos ||
                          (first == '.' && !opens_segment) ||
                          (first == '/' && !opens_segment && !rest.empty());
    key += is_valid ? character : "_";
  }
  return key == name && !key.empty() ? key : key + "-" + trackers::short_hash(name);
}

Json pair_of(std::string_view key, const std::string& value) {
  return {{"key", valid_key(key)}, {"value", value}};
}

std::string tag_of(const Json& run, const std::string& key) {
  for (const Json& tag : run.value("data", Json::object()).value("tags", Json::array())) {
    if (tag.at("key") == key) {
      return tag.value("value", "");
    }
  }
  return "";
}

class Mlflow {
 public:
  static constexpr const char* help =
      "Logs the run to an MLflow server or a local store. Credentials and TLS settings come from "
      "MLflow's usual environment variables.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::text("uri",
                         "The MLflow tracking URI, such as a server's URL or a folder. The "
                         "default is MLFLOW_TRACKING_URI, or else MLflow's own default.")
                .resumable(),
            Option::text("experiment",
                         "The MLflow experiment, which is created if it doesn't exist. The "
                         "default comes from MLFLOW_EXPERIMENT_NAME or MLFLOW_EXPERIMENT_ID, or "
                         "else is MLflow's default experiment.")
                .resumable(),
            Option::text("tags", "Tags for the MLflow run.").table().resumable()};
  }

  explicit Mlflow(const stoker::Context& context)
      : options_(context.options),
        table_(context.host.table()),
        server_(context.host, tracking_uri(options_.get<std::string>(
                                  "uri", trackers::variable("MLFLOW_TRACKING_URI")))),
        experiment_(options_.get<std::string>("experiment",
                                              trackers::variable("MLFLOW_EXPERIMENT_NAME"))) {}

  std::string destination() const { return server_.address() + " " + experiment_; }

  std::string check() {
    server_.locate("");
    server_.post("experiments/search", {{"max_results", 1}}).checked();
    // An experiment that doesn't exist yet will get its artifact root where the default one has it.
    Server::Answer found = look_up_experiment();
    if (found.error_code() == "RESOURCE_DOES_NOT_EXIST" && !experiment_.empty()) {
      found = server_.get("experiments/get", "experiment_id", "0");
      if (!found.response.ok()) {
        return server_.address() +
               " accepts the credentials, and has no experiment to try an upload in";
      }
    }
    const std::string root = found.checked().at("experiment").at("artifact_location");
    server_.put_artifact(root, "stoker-check.txt", "", "Stoker can upload here.\n");
    server_.delete_artifact(root, "stoker-check.txt");
    return server_.address() + " accepts the credentials and an upload";
  }

  void open(stoker::TrackedRun run) {
    run_ = run;
    if (server_.address().empty() && run.recall("store").empty()) {
      refuse_if_it_had_another_store();
    }
    // A run stays in its workspace, whatever the shell that resumes it has set.
    if (!run.recall("run_id").empty()) {
      server_.workspace = run.recall("workspace");
    }
    run.remember("workspace", server_.workspace);
    run.remember("store", server_.locate(run.recall("store")));
    id_ = run.recall("run_id");
    id_ = id_.empty() ? find_or_create_run() : id_;
    const Server::Answer answer = server_.get("runs/get", "run_id", id_);
    const Json info = answer.error_code() == "RESOURCE_DOES_NOT_EXIST"
                          ? Json::object()
                          : answer.checked().at("run").at("info");
    if (info.value("lifecycle_stage", "") != "active") {
      throw stoker::BadInput(
          fmt::format("the run {} has been deleted on the server; restore it, or remove this "
                      "tracker's files from trackers/ to deliver to a new one",
                      id_));
    }
    artifact_uri_ = info.value("artifact_uri", "");
    run.remember("run_id", id_);
    run.show_url(server_.is_http() ? fmt::format("{}/#/experiments/{}/runs/{}", server_.address(),
                                                 info.value("experiment_id", ""), id_)
                                   : fmt::format("run {} in {}", id_, server_.address()));
  }

  void on_start(const stoker::Event& event) const {
    server_.post("runs/update", {{"run_id", id_}, {"status", "RUNNING"}}).checked();
    std::vector<Json> tags{pair_of("stoker.folder", run_.host() + ":" + run_.folder())};
    const Json start = trackers::latest_start(run_);
    for (const auto& [key, tag] :
         {std::pair("git_commit", "commit"), {"git_branch", "branch"}, {"git_remote", "repoURL"}}) {
      if (const std::string text = trackers::text_in(start, key); !text.empty()) {
        tags.push_back(pair_of(fmt::format("mlflow.source.git.{}", tag), text));
      }
    }
    if (const Json dirty = start.value("git_dirty", Json()); dirty.is_boolean()) {
      tags.push_back(pair_of("mlflow.source.git.dirty", dirty.dump()));
    }
    if (!run_.group().empty()) {
      tags.push_back(pair_of("stoker.group", run_.group()));
    }
    if (options_.has("tags")) {
      const auto given = options_.get<stoker::Options>("tags");
      for (const std::string& key : given.keys()) {
        tags.push_back(pair_of(key, given.get<std::string>(key.c_str())));
      }
    }
    log_in_pieces("params", new_params(event, tags));
    log_in_pieces("tags", tags);
  }

  // A point can't be replaced, so a replayed step is sent only if its value has changed.
  void on_metric(const stoker::Event& event) {
    if (event.is_repeat) {
      return;
    }
    const auto [key, is_new] = keys_.try_emplace(std::string(event.name));
    if (is_new) {
      key->second = trackers::dumped(valid_key(event.name));
    }
    std::string value = fmt::format("{}", event.value);
    if (!std::isfinite(event.value)) {
      value = std::isnan(event.value) ? R"("NaN")"
                                      : fmt::format(R"("{}Infinity")", event.value < 0 ? "-" : "");
    }
    (std::isnan(event.value) ? nans_ : points_)
        .push_back(fmt::format(R"({{"key":{},"value":{},"timestamp":{},"step":{}}})", key->second,
                               value, event.milliseconds(), event.step));
  }

  void flush() {
    for (std::span<const std::string> left = points_; !left.empty();) {
      const std::size_t count = std::min(left.size(), most_metrics);
      log_points(left.first(count)).checked();
      left = left.subspan(count);
    }
    // Each NaN is sent alone, since a NaN that the server already has fails its whole request.
    for (const std::string& nan : nans_) {
      if (const Server::Answer answer = log_points({&nan, 1});
          answer.error_code() != "BAD_REQUEST") {
        answer.checked();
      }
    }
    points_.clear();
    nans_.clear();
  }

  void on_upload(const stoker::Event& event) const {
    const bool is_text = event.path.empty();
    server_.put_artifact(artifact_uri_, path_of(event), std::string(event.path),
                         std::string(is_text ? event.text : ""));
  }

  void on_end(const stoker::Event& event) const {
    const std::map<std::string_view, const char*> statuses{
        {"completed", "FINISHED"}, {"stopped", "KILLED"}, {"failed", "FAILED"}};
    log_in_pieces("tags", {pair_of("stoker.reason", std::string(event.text.substr(0, 5000)))});
    server_
        .post("runs/update", {{"run_id", id_},
                              {"status", statuses.at(event.name)},
                              {"end_time", event.milliseconds()}})
        .checked();
  }

 private:
  static std::string path_of(const stoker::Event& event) {
    switch (event.kind) {
      case STOKER_EVENT_START: return "config.toml";
      case STOKER_EVENT_TEXT: return trackers::artifact_path(event, "text", ".txt");
      case STOKER_EVENT_IMAGE: return trackers::artifact_path(event, "images", ".png");
      case STOKER_EVENT_MODEL:
        return event.name == "best" ? "model/best.safetensors" : "model/model.safetensors";
      default: return trackers::artifact_path(event, "files", trackers::extension_of(event));
    }
  }

  // Without this, a `sync` in a shell that lacks the variable would fill a new default store.
  void refuse_if_it_had_another_store() const {
    const auto is_own_lock = [&](const std::filesystem::path& file) {
      const std::string stem = file.stem();
      return file.extension() == ".lock" && "trackers." + stem.substr(0, stem.rfind('-')) == table_;
    };
    std::error_code ignored;
    if (std::ranges::count_if(
            std::filesystem::directory_iterator(run_.folder() + "/trackers", ignored),
            is_own_lock) > 1) {
      throw stoker::BadInput(
          "the run's store was named, but now is not; set it, or MLFLOW_TRACKING_URI", "uri");
    }
  }

  static std::string unnamed_experiment() {
    const std::string given = trackers::variable("MLFLOW_EXPERIMENT_ID");
    return given.empty() ? "0" : given;
  }

  Server::Answer look_up_experiment() const {
    return experiment_.empty()
               ? server_.get("experiments/get", "experiment_id", unnamed_experiment())
               : server_.get("experiments/get-by-name", "experiment_name", experiment_);
  }

  std::string find_or_create_experiment() const {
    if (experiment_.empty()) {
      return unnamed_experiment();
    }
    if (look_up_experiment().error_code() == "RESOURCE_DOES_NOT_EXIST") {
      // Another run may be creating the experiment at the same time.
      if (const auto made = server_.post("experiments/create", {{"name", experiment_}});
          made.error_code() != "RESOURCE_ALREADY_EXISTS") {
        made.checked();
      }
    }
    const Json found = look_up_experiment().checked().at("experiment");
    if (found.value("lifecycle_stage", "") != "active") {
      throw stoker::BadInput(
          fmt::format(R"("{}" has been deleted on the server; restore it, or name another)",
                      experiment_),
          "experiment");
    }
    return found.at("experiment_id");
  }

  // The run's tag finds an MLflow run that an earlier try created without getting the answer.
  std::string find_or_create_run() const {
    Json tags = Json::array({pair_of("stoker_id", run_.id())});
    std::string experiment;
    // A sweep's trials become children of the given run, and so does a run that finds it taken.
    if (std::string given = trackers::variable("MLFLOW_RUN_ID"); !given.empty()) {
      const Server::Answer answer = server_.get("runs/get", "run_id", given);
      if (answer.error_code() == "RESOURCE_DOES_NOT_EXIST") {
        throw stoker::BadInput("MLFLOW_RUN_ID names no run in this store; correct it, or unset it");
      }
      const Json& parent = answer.checked().at("run");
      const std::string owner = tag_of(parent, "stoker_id");
      if (!std::filesystem::exists(run_.folder() + "/../sweep.json") &&
          (owner.empty() || owner == run_.id())) {
        server_.post("runs/log-batch", {{"run_id", given}, {"tags", tags}}).checked();
        return given;
      }
      experiment = parent.at("info").at("experiment_id");
      tags.push_back(pair_of("mlflow.parentRunId", given));
    } else {
      experiment = find_or_create_experiment();
    }
    const Json runs = server_
                          .post("runs/search", {{"experiment_ids", {experiment}},
                                                {"filter", "tags.stoker_id = '" + run_.id() + "'"}})
                          .checked()
                          .value("runs", Json::array());
    if (!runs.empty()) {
      return runs.back().at("info").at("run_id");
    }
    return server_
        .post("runs/create", {{"experiment_id", experiment},
                              {"run_name", run_.name()},
                              {"start_time", static_cast<std::int64_t>(run_.started() * 1000)},
                              {"tags", tags}})
        .checked()
        .at("run")
        .at("info")
        .at("run_id");
  }

  // MLflow's params are immutable, so a setting that a resume has changed becomes a tag.
  std::vector<Json> new_params(const stoker::Event& start, std::vector<Json>& tags) const {
    constexpr std::size_t longest = 6000;
    std::map<std::string, std::string> present;
    const Json run = server_.get("runs/get", "run_id", id_).checked().at("run");
    for (const Json& param : run.value("data", Json::object()).value("params", Json::array())) {
      present[param.at("key")] = param.value("value", "");
    }
    std::vector<Json> params;
    for (const stoker_value* setting : start.settings) {
      const std::string value = trackers::setting_text(*setting).substr(0, longest);
      if (const auto before = present.find(valid_key(setting->key)); before == present.end()) {
        params.push_back(pair_of(setting->key, value));
      } else if (before->second != value) {
        tags.push_back(pair_of(fmt::format("resumed_with.{}", setting->key), value));
      }
    }
    return params;
  }

  void log_in_pieces(const char* kind, const std::vector<Json>& pairs) const {
    for (std::span<const Json> left = pairs; !left.empty();) {
      const std::span<const Json> piece = left.first(std::min(left.size(), most_params));
      server_
          .post("runs/log-batch",
                {{"run_id", id_}, {kind, std::vector(piece.begin(), piece.end())}})
          .checked();
      left = left.subspan(piece.size());
    }
  }

  Server::Answer log_points(std::span<const std::string> points) const {
    return server_.post_text("runs/log-batch",
                             fmt::format(R"({{"run_id":{},"metrics":[{}]}})", trackers::dumped(id_),
                                         fmt::join(points, ",")));
  }

  stoker::Options options_;
  std::string table_;
  Server server_;
  std::string experiment_;
  stoker::TrackedRun run_;
  std::string id_;
  std::string artifact_uri_;
  std::map<std::string, std::string> keys_;  // as JSON, by name
  std::vector<std::string> points_;          // as JSON
  std::vector<std::string> nans_;
};

}  // namespace
}  // namespace mlflow

STOKER_TRACKER("mlflow", mlflow::Mlflow)
