#include "diagnostics/checker/checker.hpp"
#include "diagnostics/log.hpp"
#include "diagnostics/trace.hpp"

namespace mfy {
namespace {

// None has state or a destructor of its own, so they serve before and after all static objects.
constinit TraceObserver trace_observer;
constinit checker::Checker checker_observer;
constinit LogObserver log_observer;

}  // namespace

// The trace comes first, so that it shows what the checker refuses. The log comes last, so that it times only the work.
constinit const std::array<Observer*, 3> observers{&trace_observer, &checker_observer, &log_observer};

}  // namespace mfy
