#pragma once

#include <optional>
#include <stoker/plugin.hpp>
#include <string>

#include "common/json.hpp"

namespace mlflow {

using trackers::Json;

// A client for the REST API. It uses the same credentials and TLS settings as MLflow's client.
class Server {
 public:
  Server(stoker::Host host, std::string uri);

  // Returns the server's URI without credentials.
  std::string address() const;

  struct Answer {
    stoker::http::Response response;
    std::string call;
    Json body;

    std::string error_code() const { return body.value("error_code", ""); }
    // Throws unless the call has succeeded.
    const Json& checked() const;
  };

  Answer get(const std::string& call, const std::string& query) const;
  Answer post(const std::string& call, const Json& body) const;
  Answer post_text(const std::string& call, std::string body) const;

  // Returns the artifacts' path on this server, or nothing if they are stored elsewhere.
  std::optional<std::string> artifact_root(const std::string& artifact_uri) const;
  // Uploads `file`, or `text` if `file` is "", to `path` below a run's artifact URI.
  void put_artifact(const std::string& artifact_uri, const std::string& path, std::string file,
                    std::string text) const;

 private:
  Answer send(stoker::http::Request request, const std::string& call) const;

  stoker::Host host_;
  std::string uri_;
  std::string user_;
  std::string password_;
};

}  // namespace mlflow
