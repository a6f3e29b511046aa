// The checker, which reports a program's transfer bugs as misuse. docs/debugging.md has its rules.
//
// It judges by what the program has asked for and been told, not by what happens to have run, so its verdicts do not
// depend on timing. It sees the operations of every stream, and reports on those of devices whose checks are on.
// When the host has no memory for its records, it stops reporting until the devices that it checks are closed.
#pragma once

#include "core/checker/order.hpp"
#include "core/operation.hpp"

namespace mfy {
class Attached;
class Stream;
}  // namespace mfy

namespace mfy::checker {

void device_opened();
void device_closed(const Description& device) noexcept;

/// Fails if the operation is a bug. Otherwise does `work`, which carries it out, and records it.
void run(Stream& stream, const Operation& operation, const std::function<void()>& work);

/// `kernel`, which first looks whether it would read an import that should have been published.
HostWork guard_launch(Stream& stream, const Operation& launch, HostWork kernel);

/// A team's engine has written these bytes in place. If they are a shared import's, they need no publish.
void note_received(Slice written) noexcept;

/// The stream's work so far, and all that it is ordered after.
Moment moment_of(Stream& stream) noexcept;
/// The stream's later work is ordered after an event, which `device` has recorded at `moment`.
void follow(Stream& stream, const Moment& moment, const Description& device) noexcept;
/// The program has been told that this work is done.
void learn(const Moment& moment) noexcept;
/// The same for all that a timeline has ever been given.
void learn(const Timeline& timeline) noexcept;

/// The work so far that uses an allocation.
Moment moment_of(const Allocation& allocation) noexcept;

/// A new pin or import.
void attach(Attached& attached);
/// Its last handle has gone.
void detach(Attached& attached) noexcept;
/// Fails if memory was unmapped under a pin or an import of the device, and that has not been reported.
void check_attachments(const Device& device);
void forget(const Allocation& allocation, bool finished) noexcept;

}  // namespace mfy::checker
