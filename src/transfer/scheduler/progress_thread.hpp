// The thread that drives all jobs in the background. It starts on first need, and sleeps while there are none.
#pragma once

#include <memory>

namespace mfy {

class BackgroundJob;

/// Fails, and will never touch the job, if there is no memory or the thread cannot be started.
void run_in_background(std::shared_ptr<BackgroundJob> job);

/// A job that it was given has been cancelled.
void announce_cancellation() noexcept;

}  // namespace mfy
