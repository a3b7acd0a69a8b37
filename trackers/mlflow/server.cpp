#include "server.hpp"

#include "common/python_helper.hpp"
#include "common/text.hpp"

namespace mlflow {
namespace {

using trackers::variable;

constexpr const char* artifact_api = "/api/2.0/mlflow-artifacts/artifacts/";

// Returns the environment variable, or else that key under [mlflow] in ~/.mlflow/credentials.
std::string credential(const std::string& name) {
  std::string found = variable(name);
  std::istringstream lines(
      found.empty() ? trackers::contents_of(variable("HOME") + "/.mlflow/credentials") : "");
  std::string section;
  for (std::string line; std::getline(lines, line);) {
    line = trackers::trimmed(line);
    const std::size_t end = line.find_first_of("=:");
    if (line.starts_with('[')) {
      section = line;
    } else if (section == "[mlflow]" && end != std::string::npos &&
               trackers::lower_case(trackers::trimmed(line.substr(0, end))) ==
                   trackers::lower_case(name)) {
      found = trackers::trimmed(line.substr(end + 1));
    }
  }
  return found;
}

bool is_on(const std::string& name) {
  const std::string value = trackers::lower_case(variable(name));
  return value == "true" || value == "1";
}

}  // namespace

std::string tracking_uri(const std::string& written) {
  const std::string uri = trackers::trimmed(written);
  const std::string authority = uri.substr(0, uri.find('/'));
  const std::size_t port = authority.rfind(':') + 1;
  const bool has_port = port > 0 && port < authority.size() &&
                        authority.find_first_not_of("0123456789", port) == std::string::npos;
  return has_port || uri.starts_with("http://") || uri.starts_with("https://")
             ? trackers::server_address(uri)
             : uri;
}

Server::Server(stoker::Host host, std::string uri)
    : workspace(variable("MLFLOW_WORKSPACE")),
      host_(host),
      uri_(std::move(uri)),
      user_(credential("MLFLOW_TRACKING_USERNAME")),
      password_(credential("MLFLOW_TRACKING_PASSWORD")),
      needs_package_(!is_http() || !variable("MLFLOW_TRACKING_AUTH").empty() ||
                     is_on("MLFLOW_TRACKING_AWS_SIGV4")) {
  if (needs_package_) {
    trackers::call_python(
        host_, "packages", "require",
        {{"module", "mlflow"},
         {"purpose", is_http() ? "that kind of authentication"
                               : "a store that is not a server's http:// address"}});
  }
}

std::string Server::address() const {
  return uri_.find("://") != std::string::npos ? trackers::without_credentials(uri_) : uri_;
}

std::string Server::locate(const std::string& earlier) {
  if (is_http()) {
    return "";
  }
  uri_ = trackers::call_python(host_, "mlflow_client", "locate",
                               {{"uri", earlier.empty() ? uri_ : earlier}});
  return uri_.starts_with("file:") || uri_.starts_with("sqlite:") ? uri_ : "";
}

const Json& Server::Answer::checked() const {
  if (response.ok()) {
    trackers::expect_json(response, "MLflow");
    return body;
  }
  if (response.status == 403 && response.body.find("Host") != std::string::npos) {
    throw stoker::BadInput(response.server +
                           " does not accept that host name; start the server with "
                           "--allowed-hosts, or use its IP address");
  }
  if (response.status == 401) {
    throw stoker::BadInput(response.server +
                           " does not accept the credentials; set MLFLOW_TRACKING_USERNAME and "
                           "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN");
  }
  const std::string message = body.value("message", "");
  if (call == "runs/create" && error_code() == "RESOURCE_DOES_NOT_EXIST" &&
      !message.starts_with("Workspace '")) {
    throw stoker::BadInput(message + "; check MLFLOW_EXPERIMENT_ID");
  }
  if (error_code() == "FEATURE_DISABLED" && !variable("MLFLOW_WORKSPACE").empty()) {
    throw stoker::BadInput(response.server + " has no workspaces; unset MLFLOW_WORKSPACE");
  }
  if (message.starts_with("Workspace '")) {
    throw stoker::BadInput(message + "; check MLFLOW_WORKSPACE");
  }
  if (message.find("must be in the 'active' state") != std::string::npos) {
    throw stoker::BadInput("the run or its experiment has been deleted on the server; restore it");
  }
  response.fail(call, message);
}

Server::Answer Server::send(stoker::http::Request request, const std::string& call) const {
  if (!user_.empty() && !password_.empty()) {
    request.user = user_;
    request.password = password_;
  } else if (const std::string token = variable("MLFLOW_TRACKING_TOKEN"); !token.empty()) {
    request.headers.push_back("Authorization: Bearer " + token);
  }
  if (!workspace.empty()) {
    request.headers.push_back("X-MLFLOW-WORKSPACE: " + workspace);
  }
  request.skips_verification = is_on("MLFLOW_TRACKING_INSECURE_TLS");
  request.is_unrepeatable = call.ends_with("/create");
  request.ca_bundle = variable("MLFLOW_TRACKING_SERVER_CERT_PATH");
  request.client_certificate = variable("MLFLOW_TRACKING_CLIENT_CERT_PATH");
  stoker::http::Response response = stoker::http::send(host_, request);
  Json body = trackers::object_in(response);
  return {std::move(response), call, std::move(body)};
}

Server::Answer Server::ask_package(const std::string& call, const Json& fields,
                                   const std::string& upload) const {
  const Json answer = trackers::call_python(
      host_, "mlflow_client", "call",
      {{"uri", uri_}, {"name", call}, {"fields", fields}, {"workspace", workspace}}, upload);
  return {{answer.at(0), "{}", address(), ""}, call, answer.at(1)};
}

Server::Answer Server::get(const std::string& call, const std::string& key,
                           const std::string& value) const {
  if (needs_package_) {
    return ask_package(call, {{key, value}});
  }
  return send({"GET", fmt::format("{}/api/2.0/mlflow/{}?{}={}", uri_, call, key,
                                  stoker::http::escaped(value))},
              call);
}

Server::Answer Server::post(const std::string& call, const Json& body) const {
  return post_text(call, trackers::dumped(body));
}

Server::Answer Server::post_text(const std::string& call, std::string body) const {
  if (needs_package_) {
    return ask_package(call, Json::parse(body));
  }
  return send({"POST",
               uri_ + "/api/2.0/mlflow/" + call,
               {"Content-Type: application/json"},
               std::move(body)},
              call);
}

// Only this server is accepted, since the credentials must not be sent to another.
std::optional<std::string> Server::artifact_url(const std::string& artifact_uri,
                                                const std::string& path) const {
  for (const std::string& prefix : {std::string("mlflow-artifacts:/"), address() + artifact_api}) {
    if (!needs_package_ && artifact_uri.starts_with(prefix) &&
        !artifact_uri.starts_with(prefix + "/")) {
      return uri_ + artifact_api +
             stoker::http::escaped(artifact_uri.substr(prefix.size()) + "/" + path);
    }
  }
  return std::nullopt;
}

void Server::put_artifact(const std::string& artifact_uri, const std::string& path,
                          std::string file, std::string text) const {
  if (const std::optional<std::string> url = artifact_url(artifact_uri, path)) {
    send({.method = "PUT",
          .url = *url,
          .headers = {"Content-Type: application/octet-stream"},
          .body = std::move(text),
          .upload = std::move(file)},
         "an upload")
        .checked();
    return;
  }
  trackers::call_python(host_, "packages", "require",
                        {{"module", "mlflow"}, {"purpose", "the artifact root " + artifact_uri}});
  ask_package("upload", {{"root", artifact_uri}, {"path", path}, {"file", file}, {"text", text}},
              file)
      .checked();
}

// Many servers let a user upload, but not delete, so a refusal is no error.
void Server::delete_artifact(const std::string& artifact_uri, const std::string& path) const {
  if (const std::optional<std::string> url = artifact_url(artifact_uri, path)) {
    send({"DELETE", *url}, "a deletion");
  } else {
    ask_package("delete", {{"root", artifact_uri}, {"path", path}});
  }
}

}  // namespace mlflow
