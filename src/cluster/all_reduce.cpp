#include "cluster/all_reduce.hpp"

#include <cstring>

#include "cluster/message.hpp"
#include "cluster/reductions.hpp"

namespace mfy {
namespace {

void check_values(const Payload& values, DType type) {
  const Size element = type.bits / 8U;
  if (values.bytes() % element != 0)
    fail(Code::size_mismatch, "a buffer of ", Bytes{values.bytes()}, " is no whole number of elements of ", element);
  if (values.bytes() == 0) return;
  const Slice& slice = values.slice;
  check_writable(slice);
  const Size alignment = alignment_for_reducing(type);
  if (!values.packing && (slice.host() ? address_of(slice.host()) : slice.place().offset) % alignment != 0)
    fail(Code::invalid_argument, "the buffer is not aligned to the ", alignment, " bytes that its elements need");
}

class AllReduce final : public TeamOperation, Transport {
 public:
  AllReduce(Team& team, const Reducing& what, std::optional<Failure> objection, bool would_sweep)
      : engine_(team.engine()),
        type_(what.type),
        reduction_(what.reduction),
        bytes_(what.values.bytes()),
        would_sweep_(would_sweep) {
    const auto set_up = [&] {
      check_reducible(type_, reduction_);
      check_values(what.values, type_);
      // Open MPI's non-blocking reductions take no device addresses, even where its messages do.
      pipeline_.emplace(team, *what.stream, team.facts().size == 1 ? Payload{} : what.values,
                        MessageAccess{true, true, false, what.forced}, *this);
    };
    failure = objection ? std::move(objection) : failure_of(set_up);
  }

  bool advance() override {
    if (!opening_) {
      if (pipeline_ && !pipeline_->prepare()) return false;
      const std::byte* const values = pipeline_ && is_small() ? pipeline_->fetch_now() : nullptr;
      opening_.emplace(engine_, Vote{Call::all_reduce,
                                     bytes_,
                                     detail_of(type_, reduction_),
                                     pipeline_ && pipeline_->is_staged(),
                                     pipeline_ ? pipeline_->failure : failure,
                                     would_sweep_,
                                     {values, values ? bytes_ : 0}});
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

  bool all_would_sweep() const { return opening_ && opening_->verdict().all_would_sweep; }

 private:
  bool is_small() const { return bytes_ <= most_bytes_in_vote; }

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
    if (!is_small() || !opening_) return engine_.all_reduce(data, bytes / (type_.bits / 8U), type_, reduction_);
    std::memcpy(data, opening_->values(), bytes);
    return {};
  }
  bool has_carried(std::optional<Ticket>& ticket, Size) override { return engine_.has_finished(ticket); }

  Engine& engine_;
  const DType type_;
  const Reduction reduction_;
  const Size bytes_;
  const bool would_sweep_;
  std::optional<Pipeline> pipeline_;  // none if the arguments were bad
  std::optional<Agreement> opening_;
  std::optional<Agreement> closing_;
};

}  // namespace

std::shared_ptr<TeamOperation> make_all_reduce(Team& team, const Reducing& what, std::optional<Failure> objection) {
  check_has_messages(team);
  return std::make_shared<AllReduce>(team, what, std::move(objection), false);
}

Transfer all_reduce(Team& team, const Reducing& what, std::optional<Failure> objection) {
  if (!team.facts().has_messages) check_has_messages(team);
  const auto reducing = std::make_shared<AllReduce>(team, what, std::move(objection), team.heap().has_dropped_memory());
  team.start_collective(reducing);
  team.wait(*reducing);
  if (reducing->all_would_sweep()) team.heap().sweep();
  return reducing->conclude();
}

}  // namespace mfy
