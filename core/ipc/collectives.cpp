#include "ipc/collectives.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <span>

#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"

namespace stoker::ipc {
namespace {

using FormWords = std::array<std::uint64_t, 2>;

std::string elements_text(const Collective::Form& form) {
  // The index is DLPack's type code.
  constexpr std::array families{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  return fmt::format("{} {}{}{}", form.count,
                     form.type_code < families.size() ? families[form.type_code] : "bits",
                     form.type_bits, form.on_device ? " on the device" : "");
}

bool are_whole(const std::vector<History>& histories) {
  return std::ranges::all_of(histories, [](const History& history) {
    return history.latest.size() == CollectiveLog::capacity ||
           (!history.latest.empty() && history.latest.front().number == 1);
  });
}

}  // namespace

std::string Collective::Form::text() const {
  constexpr std::array reductions{"?", "sum", "min", "max"};
  switch (kind) {
    case Kind::all_reduce:
      return fmt::format("an all-reduce ({}) of {}", reductions[argument % reductions.size()],
                         elements_text(*this));
    case Kind::broadcast:
      return fmt::format("a broadcast from rank {} of {}", argument, elements_text(*this));
    case Kind::all_gather: return "an all-gather of " + elements_text(*this);
    case Kind::barrier: return "a barrier";
    case Kind::agreement: return "Stoker's own agreement between batches";
  }
  return "an unknown collective";
}

std::uint64_t CollectiveLog::issue(const Collective::Form& form, std::uint64_t step) {
  const std::uint64_t number = issued_ + 1;
  const auto words = std::bit_cast<FormWords>(form);
  const std::array chained{digest(), words[0], words[1]};
  Entry& entry = entries_[number % entries_.size()];
  entry.number = 0;
  entry.digest = hash_bytes({reinterpret_cast<const char*>(chained.data()), sizeof(chained)});
  entry.step = step;
  entry.form[0] = words[0];
  entry.form[1] = words[1];
  entry.number = number;
  issued_ = number;
  return number;
}

void CollectiveLog::complete(std::uint64_t number) {
  entries_[number % entries_.size()].completed_number = number;
  ++completed_;
}

std::vector<Collective> CollectiveLog::latest() const {
  std::vector<Collective> found;
  const std::uint64_t last = issued_;
  for (std::uint64_t back = std::min<std::uint64_t>(last, entries_.size()); back > 0; --back) {
    const std::uint64_t number = last - back + 1;
    const Entry& entry = entries_[number % entries_.size()];
    const Collective copy{number, entry.step,
                          std::bit_cast<Collective::Form>(FormWords{entry.form[0], entry.form[1]}),
                          entry.digest, entry.completed_number == number};
    if (entry.number == number) {
      found.push_back(copy);
    }
  }
  return found;
}

std::optional<Mismatch> find_mismatch(const std::vector<History>& histories) {
  using Issue = std::pair<unsigned, const Collective*>;
  std::map<std::uint64_t, std::vector<Issue>> by_number;
  for (const History& history : histories) {
    for (const Collective& each : history.latest) {
      by_number[each.number].emplace_back(history.rank, &each);
    }
  }
  for (const auto& entry : by_number) {
    const std::vector<Issue>& issues = entry.second;
    const auto alike = [&](const Issue& one) {
      return std::ranges::count(issues, one.second->form,
                                [](const Issue& other) { return other.second->form; });
    };
    if (alike(issues.front()) == std::ssize(issues)) {
      const auto strayed = std::ranges::find_if(issues, [&](const Issue& one) {
        return one.second->digest != issues.front().second->digest;
      });
      // Only the digests differ, so the mismatch is older. Report that only if no log has gaps.
      if (strayed != issues.end() && are_whole(histories)) {
        return Mismatch{
            strayed->first,
            fmt::format(
                "the ranks' collectives differ: those of ranks {} and {} did so before number {}, "
                "at step {}; every rank must issue the same, in the same order",
                issues.front().first, strayed->first, entry.first, strayed->second->step)};
      }
      continue;
    }
    // In a tie, blame the rank that issued a plugin's collective, and not the core's own.
    const auto usualness = [&](const Issue& one) {
      return std::pair(alike(one), one.second->form.kind == Collective::Kind::agreement);
    };
    const auto [odd, usual] = std::ranges::minmax(issues, {}, usualness);
    const Issue& other = odd.second->form != usual.second->form
                             ? usual
                             : *std::ranges::find_if(issues, [&form = odd.second->form](auto each) {
                                 return each.second->form != form;
                               });
    return Mismatch{
        odd.first,
        fmt::format("the ranks' collectives differ: as number {}, at step {}, rank {} issued {}, "
                    "but rank {} issued {}; every rank must issue the same, in the same order",
                    entry.first, odd.second->step, odd.first, odd.second->form.text(), other.first,
                    other.second->form.text())};
  }
  return std::nullopt;
}

std::string histories_text(const std::vector<History>& histories) {
  std::string text;
  for (const auto& [rank, latest] : histories) {
    text += fmt::format("rank {} has issued {}\n", rank,
                        counted(latest.empty() ? 0 : latest.back().number, "collective"));
    for (const Collective& each :
         std::span(latest).last(std::min(latest.size(), shown_collectives))) {
      text += fmt::format("  #{} at step {}: {}{}\n", each.number, each.step, each.form.text(),
                          each.is_done ? "" : ", unfinished");
    }
  }
  return text;
}

}  // namespace stoker::ipc
