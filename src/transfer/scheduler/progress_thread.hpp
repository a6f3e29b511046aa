// The thread that drives all jobs in the background. It starts on first need, and sleeps while there are none.
#pragma once

#include <memory>

namespace mfy {

class BackgroundJob;

/// Fails, and will never touch the job, if there is no memory or the thread cannot be started.
void run_in_background(std::shared_ptr<BackgroundJob> job);

/// What a turn of work that can only be polled has come to.
enum class Polled { finished, moved, waiting };

/// It calls `turn` until that has finished. There is one such function. Fails if the thread cannot be started.
void poll_in_background(Polled (*turn)() noexcept);

/// A job that it was given has been cancelled.
void announce_cancellation() noexcept;

}  // namespace mfy
