#pragma once

#include <stoker/plugin.hpp>
#include <string>

#include "account.hpp"
#include "common/json.hpp"

namespace clearml {

using trackers::Json;

// A client for the API and file servers. It logs in on first use, and when the token expires.
class Session {
 public:
  Session(stoker::Host host, Account account) : host_(host), account_(std::move(account)) {}

  const Account& account() const { return account_; }

  struct Answer {
    stoker::http::Response response;
    std::string call;
    Json body;

    bool is(int status, int subcode) const;
    // Throws unless the call has succeeded.
    Json data() const;
  };

  Answer call(const std::string& name, const Json& request);
  // `lines` has one JSON object on each line.
  Answer add_events(std::string lines);

  // Returns the file's URL.
  std::string upload(const std::string& file, const std::string& path);
  // Uploads a small file, and removes it.
  void try_upload();

 private:
  Answer send(stoker::http::Request request, const std::string& name) const;
  Answer send_with_token(const stoker::http::Request& request, const std::string& name);
  void log_in();
  // Returns false if the files go to a bucket or a folder.
  bool has_file_server() const;
  void post_file(const stoker::http::Request& request);

  stoker::Host host_;
  Account account_;
  std::string token_;
};

// Returns the digest in hexadecimal.
std::string sha256_of(const std::string& file, const stoker::Host& host);

}  // namespace clearml
