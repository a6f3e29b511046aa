#include "cluster/agreement.hpp"

#include <cstring>

namespace mfy {
namespace {

// An engine only finds maxima. The maximum of the complements gives the minimum.
enum Word : std::uint8_t { call, not_call, size, not_size, detail, not_detail, flag, not_failure, word_count };

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr int code_bits = 8;

/// Keeps the order of all 64 bits in a signed word.
std::int64_t to_word(Size value) { return static_cast<std::int64_t>(value) ^ lowest; }
Size from_word(std::int64_t word) { return static_cast<Size>(word ^ lowest); }

const char* name_of_call(Size number) {
  constexpr std::array names{"create",  "barrier",         "allocate",   "free",
                             "reserve", "release_scratch", "all_reduce", "close"};
  return number < names.size() ? names[number] : "an unknown call";
}

}  // namespace

Agreement::Agreement(Engine& engine, Vote vote) : engine_(engine), vote_(std::move(vote)) {
  const auto put = [this](Word word, Size value) {
    words_[word] = to_word(value);
    words_[word + 1] = ~words_[word];
  };
  put(call, static_cast<Size>(vote_.call));
  put(size, vote_.size);
  put(detail, vote_.detail);
  words_[flag] = vote_.flag ? 1 : 0;
  const std::int64_t rank = engine.facts.rank;
  words_[not_failure] =
      vote_.failure ? ~(rank << code_bits | static_cast<std::int64_t>(vote_.failure->code())) : lowest;
  ticket_ = engine_.maximum(std::span(words_).first(word_count));
}

bool Agreement::advance() {
  while (stage_ != Stage::done && engine_.has_finished(ticket_)) {
    stage_ == Stage::voting ? count_votes() : read_explanation();
  }
  return stage_ == Stage::done;
}

void Agreement::count_votes() {
  stage_ = Stage::done;
  verdict_ = {from_word(~words_[not_size]), from_word(words_[size]), words_[detail] == ~words_[not_detail],
              words_[flag] != 0, std::nullopt};
  if (words_[call] != ~words_[not_call]) {
    verdict_.failure.emplace(
        Code::misuse,
        text("the ranks are in different collective calls, ", name_of_call(from_word(~words_[not_call])), " and ",
             name_of_call(from_word(words_[call])), "; make the same calls in the same order on all of them"));
    return;
  }
  if (words_[not_failure] == lowest) return;
  failed_rank_ = static_cast<int>(~words_[not_failure] >> code_bits);
  failed_code_ = static_cast<Code>(~words_[not_failure] & ((1 << code_bits) - 1));
  // Against the lowest value from all others, a maximum spreads the words of that rank's message.
  const bool explains = vote_.failure && failed_rank_ == engine_.facts.rank;
  words_.fill(explains ? 0 : lowest);
  if (explains) std::string_view(vote_.failure->what()).copy(reinterpret_cast<char*>(words_.data()), sizeof words_);
  stage_ = Stage::explaining;
  ticket_ = engine_.maximum(words_);
}

void Agreement::read_explanation() {
  stage_ = Stage::done;
  const auto* const letters = reinterpret_cast<const char*>(words_.data());
  const std::string_view message(letters, strnlen(letters, sizeof words_));
  verdict_.failure = vote_.failure ? *vote_.failure : Failure(failed_code_, text("rank ", failed_rank_, ": ", message));
}

}  // namespace mfy
