#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

// All that `drain` knows about what it drains. A channel or a subscription gives one `Source` to
// each drain, from `drain_source(lanes)`, where `lanes` is how many items it can have in hand.
//
// A lane reads through a `Cursor`, which may hold a slice of many items so that the source is
// locked once for them all, and lends the current one. An item that must outlive the cursor's
// next step (it waits for its key, a retry or its handler's future) becomes a `Ticket`.

namespace towpath::detail {

class Signal;

enum class Poll { ready, empty, ended };

/// What a source wants done about a failed attempt.
struct Verdict {
  enum class Kind {
    retry,  ///< Keep the ticket, and its place in the order; `start` it again after `delay`.
    skip,   ///< The source has reported it. Drop the ticket and go on.
    abort,  ///< End the drain with this error.
  };
  Kind kind = Kind::abort;
  Duration delay = {};
};

/// Used by one thread at a time.
template <typename C, typename Ticket>
concept Cursor = requires(C& cursor) {
  /// Starts the next item, without waiting. Either `succeed` or `keep` follows `ready`.
  { cursor.next() } -> std::same_as<Poll>;
  /// The current item was handled.
  cursor.succeed();
  /// Takes over the current item, which stays started.
  { cursor.keep() } -> std::same_as<Ticket>;
  /// The lane is about to leave its thread: reports outcomes, and gives back what has not started.
  cursor.rest();
};

/// Any thread may use it. Beside what the concept can spell out, a source has
///   cursor.invoke(handler)         calls the handler on the current item and returns its result
///   source.invoke(ticket, handler) the same for a ticket
///   source.peek(ticket, function)  the same without consuming the item, for a key function
///   S::accepts<Handler>            whether `invoke` can call it
/// and it may have
///   source.has_more()              whether another lane would find an item now; if not,
///                                  `readable` is notified when one might. Without it, a lane that
///                                  finds an item always wakes another to look.
///   source.is_sealed()             whether what it holds now is all there will be, so that a pool
///                                  that is finishing its work may finish this too. Takes no lock.
///   source.arrange(lanes, batch, returns_future)
///                                  told once, before any lane runs; `batch` is 0 without batches
///   source.order_by(key)           takes over the key function, and sees to the order itself
///   source.check_key(ticket)       with that, throws what the key function throws for the item
/// A batch handler is given a `std::span<Ticket>`.
template <typename S>
concept Source = std::movable<typename S::Ticket> &&
                 requires(S& source, typename S::Ticket& ticket, const Error& error,
                          std::vector<typename S::Ticket>& tickets, std::size_t most) {
                   { source.cursor() } -> Cursor<typename S::Ticket>;
                   /// Appends up to `most` items that have not started, without waiting. `ready`
                   /// means at least one.
                   { source.reserve(tickets, most) } -> std::same_as<Poll>;
                   /// Starts a ticket that was reserved or is due for a retry. False if the source
                   /// has taken it back, or the handler has dealt with it: drop it.
                   { source.start(ticket) } -> std::same_as<bool>;
                   source.succeed(ticket);
                   { source.fail(ticket, error) } -> std::same_as<Verdict>;
                   /// The drain is ending with this ticket unstarted: the source takes it back.
                   source.give_back(ticket);
                   /// Notified whenever `empty` may have stopped being the answer.
                   { source.readable() } -> std::same_as<Signal&>;
                   /// The drain's result, once the source has ended and every lane is done.
                   { source.outcome() } -> std::same_as<Status>;
                 };

}  // namespace towpath::detail
