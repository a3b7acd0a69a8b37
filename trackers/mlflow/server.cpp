#include "server.hpp"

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

}  // namespace

Server::Server(stoker::Host host, std::string uri)
    : host_(host),
      uri_(std::move(uri)),
      user_(credential("MLFLOW_TRACKING_USERNAME")),
      password_(credential("MLFLOW_TRACKING_PASSWORD")) {}

std::string Server::address() const { return trackers::without_credentials(uri_); }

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
  if (call == "runs/create" && error_code() == "RESOURCE_DOES_NOT_EXIST") {
    throw stoker::BadInput(message + "; check MLFLOW_EXPERIMENT_ID");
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
  const std::string insecure = trackers::lower_case(variable("MLFLOW_TRACKING_INSECURE_TLS"));
  request.skips_verification = insecure == "true" || insecure == "1";
  request.is_unrepeatable = call.ends_with("/create");
  request.ca_bundle = variable("MLFLOW_TRACKING_SERVER_CERT_PATH");
  request.client_certificate = variable("MLFLOW_TRACKING_CLIENT_CERT_PATH");
  stoker::http::Response response = stoker::http::send(host_, request);
  Json body = trackers::object_in(response);
  return {std::move(response), call, std::move(body)};
}

Server::Answer Server::get(const std::string& call, const std::string& query) const {
  return send({"GET", fmt::format("{}/api/2.0/mlflow/{}?{}", uri_, call, query)}, call);
}

Server::Answer Server::post(const std::string& call, const Json& body) const {
  return post_text(call, trackers::dumped(body));
}

Server::Answer Server::post_text(const std::string& call, std::string body) const {
  return send({"POST",
               uri_ + "/api/2.0/mlflow/" + call,
               {"Content-Type: application/json"},
               std::move(body)},
              call);
}

// Only this server is accepted, since the credentials must not be sent to another.
std::optional<std::string> Server::artifact_root(const std::string& artifact_uri) const {
  for (const std::string& prefix : {std::string("mlflow-artifacts:/"), address() + artifact_api}) {
    if (artifact_uri.starts_with(prefix) && !artifact_uri.starts_with(prefix + "/")) {
      return artifact_uri.substr(prefix.size());
    }
  }
  return std::nullopt;
}

void Server::put_artifact(const std::string& artifact_uri, const std::string& path,
                          std::string file, std::string text) const {
  const std::optional<std::string> root = artifact_root(artifact_uri);
  if (!root) {
    throw stoker::Refused(
        fmt::format("the run's artifacts go to {}, and only those that the server takes itself can "
                    "be delivered (mlflow server --serve-artifacts)",
                    trackers::without_credentials(artifact_uri)));
  }
  send({.method = "PUT",
        .url = uri_ + artifact_api + stoker::http::escaped(*root + "/" + path),
        .headers = {"Content-Type: application/octet-stream"},
        .body = std::move(text),
        .upload = std::move(file)},
       "an upload")
      .checked();
}

}  // namespace mlflow
