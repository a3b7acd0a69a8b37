#include <algorithm>
#include <stoker/plugin.hpp>

#include "common/json.hpp"
#include "common/text.hpp"

namespace {

// Escapes the characters that Slack would read as markup, as in <!channel>.
std::string as_plain_text(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    if (letter == '&') {
      plain += "&amp;";
    } else if (letter == '<' || letter == '>') {
      plain += letter == '<' ? "&lt;" : "&gt;";
    } else {
      plain += letter;
    }
  }
  return plain;
}

class Webhook {
 public:
  static constexpr const char* help =
      "Posts a message when the run ends or hangs, in a shape that Slack-style receivers take.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("url", "Where to post; by default STOKER_WEBHOOK_URL.").secret().resumable(),
        Option::text(
            "on",
            R"(What to post. "hang" includes the warning before one; "incident" is any other, as a crash.)")
            .list()
            .words({"completed", "failed", "stopped", "hang", "incident"})
            .defaults_to(R"(["completed", "failed", "hang"])")
            .resumable()};
  }

  explicit Webhook(const stoker::Context& context)
      : host_(context.host),
        url_(trackers::trimmed(
            context.options.get<std::string>("url", trackers::variable("STOKER_WEBHOOK_URL")))),
        wanted_(context.options.get<std::vector<std::string>>("on")) {}

  std::string check() const {
    post({{"text", "Stoker can post here."}, {"stoker", {{"event", "check"}}}});
    return "a test message was posted";
  }

  void open(stoker::TrackedRun run) {
    run_ = run;
    require_url();
  }

  void on_alert(const stoker::Event& event) const {
    const bool is_hang = event.name == "slow" || event.name == "hang";
    announce(is_hang ? "hang" : "incident", event,
             fmt::format("is in trouble at step {}: {}", event.step, event.text));
  }

  void on_end(const stoker::Event& event) const {
    announce(event.name, event,
             fmt::format("{} at step {}{}{}", event.name, event.step,
                         event.text.empty() ? "" : ": ", event.text));
  }

 private:
  void require_url() const {
    if (url_.empty()) {
      throw stoker::BadInput("it is not set; give it, or set STOKER_WEBHOOK_URL", "url");
    }
  }

  void announce(std::string_view topic, const stoker::Event& event, const std::string& news) const {
    if (std::ranges::count(wanted_, topic) == 0) {
      return;
    }
    post({{"text", as_plain_text(fmt::format("{} {} ({}:{})", run_.name(), news, run_.host(),
                                             run_.folder()))},
          {"stoker",
           {{"event", event.name},
            {"id", fmt::format("{}-{}", run_.id(), event.seq)},
            {"name", run_.name()},
            {"group", run_.group()},
            {"step", event.step},
            {"time", event.time},
            {"detail", event.text},
            {"host", run_.host()},
            {"folder", run_.folder()}}}});
  }

  void post(const trackers::Json& message) const {
    require_url();
    const stoker::http::Response response = stoker::http::send(
        host_, {"POST", url_, {"Content-Type: application/json"}, trackers::dumped(message)});
    if (!response.ok()) {
      response.fail("the message");
    }
  }

  stoker::Host host_;
  std::string url_;
  std::vector<std::string> wanted_;
  stoker::TrackedRun run_;
};

}  // namespace

STOKER_TRACKER("webhook", Webhook)
