#pragma once

#include <optional>
#include <stoker/plugin.hpp>
#include <string>

#include "common/json.hpp"

namespace mlflow {

using trackers::Json;

// Returns the URI with a scheme if it is a server's address, and else as it was written.
std::string tracking_uri(const std::string& written);

// A client for the REST API. It uses the same credentials and TLS settings as MLflow's client. The
// user's own mlflow package answers the calls if the store is not a plain server.
class Server {
 public:
  Server(stoker::Host host, std::string uri);

  // Returns the URI without credentials.
  std::string address() const;
  bool is_http() const { return uri_.starts_with("http://") || uri_.starts_with("https://"); }
  // Makes a local store's path absolute, unless an `earlier` result is given. Returns "" for a
  // server.
  std::string locate(const std::string& earlier);

  std::string workspace;

  struct Answer {
    stoker::http::Response response;
    std::string call;
    Json body;

    std::string error_code() const { return body.value("error_code", ""); }
    // Throws unless the call has succeeded.
    const Json& checked() const;
  };

  Answer get(const std::string& call, const std::string& key, const std::string& value) const;
  Answer post(const std::string& call, const Json& body) const;
  Answer post_text(const std::string& call, std::string body) const;

  // Uploads `file`, or `text` if `file` is "", to `path` below an artifact URI.
  void put_artifact(const std::string& artifact_uri, const std::string& path, std::string file,
                    std::string text) const;
  void delete_artifact(const std::string& artifact_uri, const std::string& path) const;

 private:
  Answer send(stoker::http::Request request, const std::string& call) const;
  Answer ask_package(const std::string& call, const Json& fields,
                     const std::string& upload = "") const;
  // Returns nothing if the native client can't reach that artifact.
  std::optional<std::string> artifact_url(const std::string& artifact_uri,
                                          const std::string& path) const;

  stoker::Host host_;
  std::string uri_;
  std::string user_;
  std::string password_;
  bool needs_package_;
};

}  // namespace mlflow
