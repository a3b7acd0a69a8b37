#include "account.hpp"

#include "common/text.hpp"
#include "hocon.hpp"

namespace clearml {
namespace {

std::map<std::string, std::string> read_config_files() {
  const std::string home = trackers::variable("HOME");
  std::string named = clearml_variable("CONFIG_FILE");
  if (!named.empty()) {
    return read_hocon(
        trackers::contents_of(named.starts_with("~/") ? named.replace(0, 1, home) : named));
  }
  std::map<std::string, std::string> values =
      read_hocon(trackers::contents_of(home + "/clearml.conf"));
  values.merge(read_hocon(trackers::contents_of(home + "/trains.conf")));
  return values;
}

// Servers usually use the ports 8008, 8080 and 8081, or the host names api, app and files.
std::string sibling_of(std::string api_server, const std::string& port, const std::string& name) {
  if (const std::size_t at = api_server.find(":8008"); at != std::string::npos) {
    return api_server.replace(at + 1, 4, port);
  }
  if (const std::size_t at = api_server.find("://api."); at != std::string::npos) {
    return api_server.replace(at + 3, 3, name);
  }
  return "";
}

}  // namespace

std::string clearml_variable(const std::string& name) {
  const std::string value = trackers::variable("CLEARML_" + name);
  return value.empty() ? trackers::variable("TRAINS_" + name) : value;
}

bool is_under_agent() { return !trackers::variable("STOKER_CLONE").empty(); }

Account::Account(const stoker::Options& options) : token(clearml_variable("AUTH_TOKEN")) {
  std::map<std::string, std::string> file = read_config_files();
  const auto setting = [&](const std::string& variable, const std::string& key) {
    const std::string value = clearml_variable(variable);
    return value.empty() ? file["api." + key] : value;
  };
  const auto server = [&](const char* key, const std::string& variable,
                          const std::string& fallback) {
    // An agent may reach the server under another address than the original run did.
    const std::string address = is_under_agent()
                                    ? setting(variable, key)
                                    : options.get<std::string>(key, setting(variable, key));
    return trackers::server_address(address.empty() ? fallback : address);
  };
  api_server = server("api_server", "API_HOST", file["api.host"]);
  if (api_server.empty()) {
    throw stoker::BadInput("no server is named; set it, or CLEARML_API_HOST, or run clearml-init",
                           "api_server");
  }
  files_server = server("files_server", "FILES_HOST", sibling_of(api_server, "8081", "files"));
  web_server = server("web_server", "WEB_HOST", sibling_of(api_server, "8080", "app"));
  access_key = setting("API_ACCESS_KEY", "credentials.access_key");
  secret_key = setting("API_SECRET_KEY", "credentials.secret_key");
  const std::string verify = setting("API_HOST_VERIFY_CERT", "verify_certificate");
  const std::string word = trackers::lower_case(verify);
  skips_verification = word == "false" || word == "0" || word == "no" || word == "off";
  ca_bundle = verify.find('/') != std::string::npos ? verify : "";
}

}  // namespace clearml
