#include "cluster/all_reduce.hpp"

#include <bit>

#include "cluster/message.hpp"
#include "cluster/pipeline.hpp"

namespace mfy {
namespace {

/// As DLPack numbers them.
enum TypeCode : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2, complex = 5 };

void check_type(DType type, Reduction reduction) {
  const bool is_integer = type.code == signed_integer || type.code == unsigned_integer;
  const bool is_known = (is_integer && type.bits >= 8 && type.bits <= 64 && std::has_single_bit(type.bits)) ||
                        (type.code == real && (type.bits == 32 || type.bits == 64)) ||
                        (type.code == complex && (type.bits == 64 || type.bits == 128));
  if (!is_known || type.lanes != 1) {
    fail(Code::unsupported,
         "an all-reduce takes integers of 8 to 64 bits, float32, float64, complex64 and complex128, ", "not ", type);
  }
  if (type.code == complex && reduction != Reduction::sum && reduction != Reduction::product) {
    fail(Code::unsupported, "complex numbers have no minimum or maximum");
  }
}

void check_values(Slice values, DType type) {
  const Size element = type.bits / 8U;
  if (values.size % element != 0) {
    fail(Code::size_mismatch, "a buffer of ", Bytes{values.size}, " is no whole number of elements of ", element);
  }
  if (values.size == 0) return;
  check_writable(values);
  const Size alignment = type.code == complex ? element / 2 : element;
  if ((values.host() ? address_of(values.host()) : values.place().offset) % alignment != 0) {
    fail(Code::invalid_argument, "the buffer is not aligned to the ", alignment, " bytes that its elements need");
  }
}

class AllReduce final : public TeamOperation, Transport {
 public:
  AllReduce(Team& team, const Reducing& what, std::optional<Failure> objection)
      : engine_(team.engine()), type_(what.type), reduction_(what.reduction), bytes_(what.values.size) {
    const auto set_up = [&] {
      check_type(type_, reduction_);
      check_values(what.values, type_);
      // Open MPI's non-blocking reductions take no device addresses, even where its messages do.
      pipeline_.emplace(team, *what.stream, team.facts().size == 1 ? Slice{} : what.values,
                        MessageAccess{true, true, false, what.forced});
    };
    failure = objection ? std::move(objection) : failure_of(set_up);
  }

  bool advance() override {
    if (!opening_) {
      if (pipeline_ && !pipeline_->prepare()) return false;
      const Size detail = Size{type_.code} << 16 | Size{type_.bits} << 8 | static_cast<Size>(reduction_);
      opening_.emplace(engine_, Vote{Call::all_reduce, bytes_, detail, pipeline_ && pipeline_->is_staged(),
                                     pipeline_ ? pipeline_->failure : failure});
    }
    if (!opening_->advance()) return false;
    const Verdict& verdict = opening_->verdict();
    failure = disagreement(verdict);
    if (!pipeline_) return true;
    if (failure) return pipeline_->give_up();
    if (!pipeline_->advance(*this, verdict.any_flag)) return false;
    failure = pipeline_->failure;
    moved = pipeline_->transfer();
    // A later piece that one rank could not read has spoilt the result of all.
    if (!verdict.any_flag || bytes_ <= Pipeline::staged_piece) return true;
    if (!closing_) closing_.emplace(engine_, Vote{.call = Call::all_reduce, .failure = failure});
    if (!closing_->advance()) return false;
    failure = closing_->verdict().failure;
    return true;
  }

  void let_go() noexcept override {
    if (pipeline_) pipeline_->let_go();
  }

 private:
  std::optional<Failure> disagreement(const Verdict& verdict) const {
    if (verdict.failure) return verdict.failure;
    if (verdict.least_size != verdict.greatest_size) {
      return Failure(Code::size_mismatch, text("the ranks reduce different sizes, from ", Bytes{verdict.least_size},
                                               " to ", Bytes{verdict.greatest_size}, ", and this one ", bytes_));
    }
    if (verdict.same_detail) return {};
    return Failure(Code::invalid_argument, "the ranks differ in the element type or in the kind of their reduction");
  }

  std::optional<Ticket> carry(std::byte* data, Size bytes) override {
    return engine_.all_reduce(data, bytes / (type_.bits / 8U), type_, reduction_);
  }
  bool has_carried(std::optional<Ticket>& ticket, Size) override { return engine_.has_finished(ticket); }

  Engine& engine_;
  const DType type_;
  const Reduction reduction_;
  const Size bytes_;
  std::optional<Pipeline> pipeline_;  // none if the arguments were bad
  std::optional<Agreement> opening_;
  std::optional<Agreement> closing_;
};

}  // namespace

std::shared_ptr<TeamOperation> make_all_reduce(Team& team, const Reducing& what, std::optional<Failure> objection) {
  check_has_messages(team);
  return std::make_shared<AllReduce>(team, what, std::move(objection));
}

}  // namespace mfy
