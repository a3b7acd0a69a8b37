#include <algorithm>
#include <stoker/plugin.hpp>

#include "common/json.hpp"
#include "common/text.hpp"

namespace {

using trackers::Json;

// Escapes the characters that Slack would read as markup, as in <!channel>.
Json slack_message(std::string_view text, const Json& details) {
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
  return {{"text", plain}, {"stoker", details}};
}

// Discord reads Markdown, and refuses more than 2,000 characters.
Json discord_message(std::string_view text) {
  constexpr std::size_t longest = 1990;
  std::string plain;
  for (std::size_t at = 0; at < text.size() && plain.size() < longest; ++at) {
    plain += std::string_view("\\*_~`|<>#-[]").find(text[at]) != std::string_view::npos ? "\\" : "";
    plain += text[at];
  }
  return {{"content", plain}, {"allowed_mentions", {{"parse", Json::array()}}}};
}

// Unlike a TextBlock, a TextRun is not read as Markdown. A whole message may have 28 kB.
Json teams_message(std::string_view text) {
  constexpr std::size_t longest = 4000;
  const Json run{{"type", "TextRun"}, {"text", text.substr(0, longest)}};
  const Json block{{"type", "RichTextBlock"}, {"inlines", Json::array({run})}};
  const Json card{{"type", "AdaptiveCard"}, {"version", "1.2"}, {"body", Json::array({block})}};
  const Json attachment{{"contentType", "application/vnd.microsoft.card.adaptive"},
                        {"content", card}};
  return {{"type", "message"}, {"attachments", Json::array({attachment})}};
}

std::string format_for(const std::string& url) {
  const std::string rest = trackers::lower_case(url.substr(std::min(url.find("//"), url.size())));
  const std::string host =
      "." + trackers::trimmed(rest.substr(0, rest.find_first_of(":/", 2)), "/");
  if (host.ends_with(".discord.com") || host.ends_with(".discordapp.com")) {
    return url.ends_with("/slack") ? "slack" : "discord";
  }
  const bool is_teams = host.ends_with(".webhook.office.com") ||
                        host.ends_with(".logic.azure.com") || host.ends_with(".powerplatform.com");
  return is_teams ? "teams" : "slack";
}

class Webhook {
 public:
  static constexpr const char* help =
      "Posts a message when the run ends or hangs, to Slack, Discord, Teams or a receiver of your "
      "own.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::text("url", "The webhook's URL. The default is STOKER_WEBHOOK_URL.")
                .secret()
                .resumable(),
            Option::text("format",
                         R"(The message format. "auto" chooses the format by the URL's host, )"
                         R"(and uses "slack" for an unknown host.)")
                .words({"auto", "slack", "discord", "teams"})
                .defaults_to("auto")
                .resumable(),
            Option::text("on", R"(The events that get a message. "hang" includes the watchdog's )"
                               R"(warning before a hang. "incident" covers any other incident, )"
                               "such as a crash.")
                .list()
                .words({"completed", "failed", "stopped", "hang", "incident"})
                .defaults_to(R"(["completed", "failed", "hang"])")
                .resumable()};
  }

  explicit Webhook(const stoker::Context& context)
      : host_(context.host),
        url_(trackers::trimmed(
            context.options.get<std::string>("url", trackers::variable("STOKER_WEBHOOK_URL")))),
        format_(context.options.get<std::string>("format")),
        wanted_(context.options.get<std::vector<std::string>>("on")) {}

  std::string check() const {
    post("Stoker can post here.", {{"event", "check"}});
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
    post(fmt::format("{} {} ({}:{})", run_.name(), news, run_.host(), run_.folder()),
         {{"event", event.name},
          {"id", fmt::format("{}-{}", run_.id(), event.seq)},
          {"name", run_.name()},
          {"group", run_.group()},
          {"step", event.step},
          {"time", event.time},
          {"detail", event.text},
          {"host", run_.host()},
          {"folder", run_.folder()}});
  }

  void post(const std::string& text, const Json& details) const {
    require_url();
    const std::string format = format_ == "auto" ? format_for(url_) : format_;
    const Json message = format == "discord" ? discord_message(text)
                         : format == "teams" ? teams_message(text)
                                             : slack_message(text, details);
    const stoker::http::Response response = stoker::http::send(
        host_, {"POST", url_, {"Content-Type: application/json"}, trackers::dumped(message)});
    if (!response.ok()) {
      response.fail("the message");
    }
  }

  stoker::Host host_;
  std::string url_;
  std::string format_;
  std::vector<std::string> wanted_;
  stoker::TrackedRun run_;
};

}  // namespace

STOKER_TRACKER("webhook", Webhook)
