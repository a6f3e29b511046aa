#include "diagnostics/checker/request_check.hpp"

#include "device/stream.hpp"
#include "diagnostics/checker/access_checks.hpp"

namespace mfy::checker {
namespace {

class RequestCheck final : public Observation {
 public:
  explicit RequestCheck(State& all) : all_(all) {
    const std::lock_guard lock(all.mutex);
    if (all.spare_clocks.empty()) all.spare_clocks.emplace_back();
    clock_ = all.spare_clocks.begin();
    all.request_clocks.splice(all.request_clocks.end(), all.spare_clocks, clock_);
  }
  RequestCheck(const RequestCheck&) = delete;
  RequestCheck& operator=(const RequestCheck&) = delete;

  ~RequestCheck() override {
    const std::lock_guard lock(all_.mutex);
    clock_->known = clock_->last;
    all_.spare_clocks.splice(all_.spare_clocks.begin(), all_.request_clocks, clock_);
  }

  void begin(Stream& stream, const Operation& operation, bool is_checked) {
    description_ = std::make_shared<const std::string>(describe(stream, operation));
    const std::lock_guard lock(all_.mutex);
    clock_->after = all_.clock_of(stream.timeline()).after;
    if (!is_checked) return note_unchecked(all_, operation);
    in_flight_.emplace(description_, checked_parts(all_, *clock_, stream, operation, *description_));
    const Part& source = in_flight_->parts().front();
    // Work that is ordered before it may well change its source.
    const bool must_stay = source.is_host && !source.writes &&
                           !clock_->after.has_unfinished(&StreamClock::last_opaque) &&
                           !all_.host.may_be_written(source.bytes);
    in_flight_->begin(all_);
    if (must_stay) digest_ = digest_of(source.bytes);
    record(operation);
  }

  void end(const Transfer&, const Failure*) noexcept override {
    if (in_flight_) all_.update([&] { in_flight_->end(all_); });
  }

  void awaited_by(const Timeline& timeline) noexcept override {
    all_.update([&] {
      digest_.reset();  // that stream may now change the source
      StreamClock& waiter = all_.clock_of(timeline);
      waiter.after.join(clock_->after);
      if (!in_flight_) waiter.last_opaque = waiter.last_unguarded = waiter.advance();
    });
  }

  void learned(bool succeeded, bool holds_memory) override {
    const std::lock_guard lock(all_.mutex);
    const bool is_news = clock_->known < clock_->last;
    // One that has failed may never have got past the work before it.
    succeeded ? clock_->after.make_known() : static_cast<void>(clock_->known = clock_->last);
    if (!succeeded || !holds_memory || !is_news || !digest_ || !in_flight_ || all_.incomplete) return;
    const Part& source = in_flight_->parts().front();
    if (!is_mapped(source.reach)) {
      fail(Code::misuse, "memory was freed or unmapped under a request: ", source.place, " were gone before ",
           *description_, " was waited for");
    }
    if (digest_of(source.bytes) == *digest_) return;
    fail(Code::misuse, "host memory changed while a request reads it: the host wrote within ", source.place, " after ",
         *description_, " was started, and before it was waited for");
  }

 private:
  void record(const Operation& operation) {
    if (!in_flight_) return;
    const Size number = clock_->advance();
    for (Size i = 0; i < operation.touches.size(); ++i) {
      const Part& part = in_flight_->parts()[i];
      note_written(operation.touches[i], part);
      (part.is_host ? all_.host : part.shadow->history).add(*clock_, {number, part.bytes, part.writes, description_});
      if (!part.shadow) continue;
      part.shadow->used_by_requests.join(clock_->after);
      if (!part.writes) continue;
      part.shadow->written_by_requests.join(clock_->after);
      // A write to a shared import changes its home, which may be pinned or borrowed as well.
      if (!part.is_host && part.reach.size() != 0) clock_->last_opaque = number;
    }
  }

  State& all_;
  std::list<StreamClock>::iterator clock_;
  std::shared_ptr<const std::string> description_;
  std::optional<InFlightOperation> in_flight_;  // if it is checked
  std::optional<Size> digest_;                  // of a source in host memory, which must not change
};

}  // namespace

std::unique_ptr<Observation> begin_request(State& all, Stream& stream, const Operation& operation, bool is_checked) {
  auto check = std::make_unique<RequestCheck>(all);
  check->begin(stream, operation, is_checked);
  return check;
}

}  // namespace mfy::checker
