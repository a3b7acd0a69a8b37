#include "train/ballot.hpp"

#include <cstring>

namespace stoker::train {
namespace {

class Packer {
 public:
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void put(const T& value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T)); }

  void put_text(std::string_view text) {
    put(text.size());
    bytes_ += text;
  }

  template <class T>
  void put_all(const std::vector<T>& values) {
    put(values.size());
    for (const T& value : values) {
      put(value);
    }
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : bytes_(bytes) {}

  template <class T>
  T get() {
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string get_text() { return std::string(take(get<std::size_t>())); }

  template <class T>
  std::vector<T> get_all() {
    std::vector<T> values;
    for (auto left = get<std::size_t>(); left > 0; --left) {
      values.push_back(get<T>());
    }
    return values;
  }

 private:
  std::string_view take(std::size_t count) {
    invariant(count <= bytes_.size(), "a ballot is whole");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  std::string_view bytes_;
};

void pack_offer(const Offer& offer, Packer& out) {
  out.put(offer.rows);
  out.put(offer.fullest_rank);
  out.put(offer.stop_signal);
  out.put(offer.skipped.size());
  for (const auto& [index, reason] : offer.skipped) {
    out.put(index);
    out.put_text(reason);
  }
  out.put(offer.failure.has_value());
  if (offer.failure) {
    out.put(offer.failed_rank);
    out.put(offer.failure->kind());
    out.put_text(offer.failure->what());
  }
}

Offer unpack_offer(Unpacker& in) {
  Offer offer;
  offer.rows = offer.fewest_rows = offer.most_rows = in.get<std::uint64_t>();
  offer.fullest_rank = in.get<unsigned>();
  offer.stop_signal = in.get<int>();
  for (auto left = in.get<std::size_t>(); left > 0; --left) {
    offer.skipped.push_back({in.get<std::uint64_t>(), in.get_text()});
  }
  if (in.get<bool>()) {
    offer.failed_rank = in.get<unsigned>();
    offer.failure = Failure{in.get<Failure::Kind>(), in.get_text()};
  }
  return offer;
}

void pack_account(const Account& account, Packer& out) {
  account.tally.for_each([&](std::string_view name, double sum, double weight) {
    out.put(true);
    out.put_text(name);
    out.put(sum);
    out.put(weight);
  });
  out.put(false);
  out.put_all(account.spoilt_ranks);
  out.put(account.skipping_ranks);
}

Account unpack_account(Unpacker& in) {
  Account account;
  while (in.get<bool>()) {
    const std::string name = in.get_text();
    const auto sum = in.get<double>();
    account.tally.add(name, sum, in.get<double>());
  }
  account.spoilt_ranks = in.get_all<unsigned>();
  account.skipping_ranks = in.get<unsigned>();
  return account;
}

template <class T>
void append_all(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

void Ballot::merge(const Ballot& other) {
  offer.rows += other.offer.rows;
  offer.fewest_rows = std::min(offer.fewest_rows, other.offer.fewest_rows);
  if (other.offer.most_rows > offer.most_rows) {
    offer.most_rows = other.offer.most_rows;
    offer.fullest_rank = other.offer.fullest_rank;
  }
  append_all(offer.skipped, other.offer.skipped);
  offer.stop_signal = offer.stop_signal != 0 ? offer.stop_signal : other.offer.stop_signal;
  if (!offer.failure) {
    offer.failure = other.offer.failure;
    offer.failed_rank = other.offer.failed_rank;
  }
  invariant(accounts.size() == other.accounts.size(), "all ranks account for the same batches");
  for (std::size_t at = 0; at < accounts.size(); ++at) {
    accounts[at].tally.add(other.accounts[at].tally);
    append_all(accounts[at].spoilt_ranks, other.accounts[at].spoilt_ranks);
    accounts[at].skipping_ranks += other.accounts[at].skipping_ranks;
  }
  wants_save = wants_save || other.wants_save;
  if (other.finish && (!finish || other.finish->step < finish->step)) {
    finish = other.finish;
  }
  append_all(paces, other.paces);
}

std::string Ballot::pack() const {
  Packer out;
  pack_offer(offer, out);
  out.put(accounts.size());
  for (const Account& account : accounts) {
    pack_account(account, out);
  }
  out.put(wants_save);
  out.put(finish.has_value());
  if (finish) {
    out.put_text(finish->table);
    out.put_text(finish->reason);
    out.put(finish->step);
  }
  out.put_all(paces);
  return out.take();
}

Ballot Ballot::unpack(std::string_view bytes) {
  Unpacker in(bytes);
  Ballot ballot;
  ballot.offer = unpack_offer(in);
  for (auto left = in.get<std::size_t>(); left > 0; --left) {
    ballot.accounts.push_back(unpack_account(in));
  }
  ballot.wants_save = in.get<bool>();
  if (in.get<bool>()) {
    ballot.finish = plugin::EarlyFinish{in.get_text(), in.get_text(), in.get<std::uint64_t>()};
  }
  ballot.paces = in.get_all<Pace>();
  return ballot;
}

}  // namespace stoker::train
