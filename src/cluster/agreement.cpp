#include "cluster/agreement.hpp"

#include <cstring>

#include "cluster/reductions.hpp"

namespace mfy {
namespace {

// An engine only finds maxima. The maximum of the complements gives the minimum.
enum Word : std::uint8_t {
  call,
  not_call,
  size,
  not_size,
  detail,
  not_detail,
  flag,
  not_sweeping,
  not_failure,
  word_count
};

static_assert(word_count + most_bytes_in_vote / sizeof(std::int64_t) <= SmallReduction::most_words);
using Words = std::array<std::int64_t, SmallReduction::most_words>;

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

void combine_votes(std::span<std::int64_t> low, std::span<const std::int64_t> high) {
  SmallReduction::maximum(low.first(word_count), high);
  if (low.size() == word_count || low.size() != high.size() || low[detail] != ~low[not_detail]) return;
  const Size both = from_word(low[detail]);
  const std::span values = std::as_writable_bytes(low.subspan(word_count));
  reduce(values.data(), std::as_bytes(high.subspan(word_count)).data(), values.size(),
         {static_cast<std::uint8_t>(both >> 16), static_cast<std::uint8_t>(both >> 8), 1},
         static_cast<Reduction>(both & 0xFF));
}

}  // namespace

Size detail_of(DType type, Reduction reduction) {
  return Size{type.code} << 16 | Size{type.bits} << 8 | static_cast<Size>(reduction);
}

Agreement::Agreement(Engine& engine, Vote vote) : engine_(engine), vote_(std::move(vote)) {
  Words words;
  const auto put = [&](Word word, Size value) {
    words[word] = to_word(value);
    words[word + 1] = ~words[word];
  };
  put(call, static_cast<Size>(vote_.call));
  put(size, vote_.size);
  put(detail, vote_.detail);
  words[flag] = vote_.flag ? 1 : 0;
  words[not_sweeping] = vote_.would_sweep ? 0 : 1;
  const std::int64_t rank = engine.facts.rank;
  words[not_failure] = vote_.failure ? ~(rank << code_bits | static_cast<std::int64_t>(vote_.failure->code())) : lowest;
  const Size count = word_count + divide_up(vote_.values.size(), sizeof words[0]);
  if (count > word_count) {
    words[count - 1] = 0;
    std::memcpy(&words[word_count], vote_.values.data(), vote_.values.size());
  }
  reduction_.start(engine, std::span(words).first(count), combine_votes);
}

bool Agreement::advance() {
  while (stage_ != Stage::done && reduction_.advance()) stage_ == Stage::voting ? count_votes() : read_explanation();
  return stage_ == Stage::done;
}

const std::byte* Agreement::values() const { return std::as_bytes(reduction_.result().subspan(word_count)).data(); }

void Agreement::count_votes() {
  stage_ = Stage::done;
  const std::span words = reduction_.result();
  verdict_ = {from_word(~words[not_size]),
              from_word(words[size]),
              words[detail] == ~words[not_detail],
              words[flag] != 0,
              words[not_sweeping] == 0,
              std::nullopt};
  if (words[call] != ~words[not_call]) {
    verdict_.failure.emplace(
        Code::misuse,
        text("the ranks are in different collective calls, ", name_of_call(from_word(~words[not_call])), " and ",
             name_of_call(from_word(words[call])), "; make the same calls in the same order on all of them"));
    return;
  }
  if (words[not_failure] == lowest) return;
  failed_rank_ = static_cast<int>(~words[not_failure] >> code_bits);
  failed_code_ = static_cast<Code>(~words[not_failure] & ((1 << code_bits) - 1));
  // Against the lowest value from all others, a maximum spreads the words of that rank's message.
  const bool explains = vote_.failure && failed_rank_ == engine_.facts.rank;
  Words message;
  message.fill(explains ? 0 : lowest);
  if (explains) std::string_view(vote_.failure->what()).copy(reinterpret_cast<char*>(message.data()), sizeof message);
  stage_ = Stage::explaining;
  reduction_.start(engine_, message);
}

void Agreement::read_explanation() {
  stage_ = Stage::done;
  const auto* const letters = reinterpret_cast<const char*>(reduction_.result().data());
  const std::string_view message(letters, strnlen(letters, sizeof(Words)));
  verdict_.failure = vote_.failure ? *vote_.failure : Failure(failed_code_, text("rank ", failed_rank_, ": ", message));
}

}  // namespace mfy
