#include "handles/calls/stream_end.hpp"

#include <towpath/bus/detail/raw_client.hpp>

namespace towpath::detail {
namespace {

constexpr std::size_t most_waiting_item_bytes = std::size_t{16} << 20;
/// What a waiting send takes beside its item.
constexpr std::size_t waiting_item_overhead = 512;

/// Counts an item against its stream's limit for as long as its send waits.
class WaitingItem {
 public:
  WaitingItem(std::shared_ptr<StreamEnd> stream, SharedBytes bytes)
      : end{std::move(stream)},
        item{std::move(bytes)},
        ahead{end->waiting_bytes.fetch_add(cost())} {}
  ~WaitingItem() { end->waiting_bytes -= cost(); }
  WaitingItem(const WaitingItem&) = delete;
  WaitingItem& operator=(const WaitingItem&) = delete;

  const std::shared_ptr<StreamEnd> end;
  const SharedBytes item;
  const std::size_t ahead;

 private:
  [[nodiscard]] std::size_t cost() const noexcept { return item.size() + waiting_item_overhead; }
};

Result<SharedBytes> keep_item(const StreamEnd& end, const Encoded& item) {
  if (end.engine->is_inherited()) return Engine::inherited_error();
  return protocol::check_size("item", item.bytes.size(), end.engine->max_message_bytes())
      .transform(
          [&] { return item.shared != nullptr ? *item.shared : SharedBytes::copy_of(item.bytes); });
}

bool try_append_item(StreamEnd& end, ByteView item) {
  if (end.engine->is_inherited() || item.size() > end.engine->max_message_bytes()) return false;
  const auto held = end.engine->lock();
  return end.shared->pipe.try_append(item);
}

std::optional<Status> try_send_item(StreamEnd& end, const SharedBytes& item) {
  std::optional<Status> sent =
      end.engine->in_step([&]() TOWPATH_BUS_LOCKED { return end.shared->pipe.send(item, &item); });
  if (sent) {
    end.shared->on_sender_resumed();
  } else {
    end.engine->expect();
  }
  return sent;
}

}  // namespace

Status send_item(const std::shared_ptr<StreamEnd>& stream, const Encoded& item, const Wait& wait) {
  if (try_append_item(*stream, item.bytes)) return {};
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): another thread may drop the handle
  const std::shared_ptr<StreamEnd> end = stream;
  const Result<SharedBytes> kept = keep_item(*end, item);
  if (!kept) return kept.error();
  return await(*signal_of(*end), wait, [&] { return try_send_item(*end, *kept); });
}

Future<void> send_item_async(std::shared_ptr<StreamEnd> end, const Encoded& item,
                             const Wait& wait) {
  if (try_append_item(*end, item.bytes)) return ready_future(Status{});
  Result<SharedBytes> kept = keep_item(*end, item);
  if (!kept) return ready_future(kept.status());
  std::shared_ptr<Signal> signal = signal_of(*end);
  auto waiting = std::make_unique<WaitingItem>(std::move(end), std::move(*kept));
  if (const std::optional<Status> sent = try_send_item(*waiting->end, waiting->item)) {
    return ready_future(Status{*sent});
  }
  if (waiting->ahead >= most_waiting_item_bytes) {
    return ready_future(Status{
        Error{Errc::overloaded,
              "16 MiB of items already wait for this stream; await a send before the next"}});
  }
  return await_async(std::move(signal), wait, [waiting = std::move(waiting)] {
    return try_send_item(*waiting->end, waiting->item);
  });
}

void close_stream(StreamEnd& end) {
  if (end.engine->is_inherited()) return;
  end.engine->in_step([&]() TOWPATH_BUS_LOCKED { end.shared->pipe.close_output(); });
  if (end.on_close) end.on_close();
}

std::optional<Result<SharedBytes>> take_item(StreamEnd& end) {
  if (end.engine->is_inherited()) return Engine::inherited_error();
  auto held = end.engine->lock();
  std::optional<Result<SharedBytes>> item = end.shared->pipe.take();
  const bool owes_credit = end.shared->pipe.owes_credit();
  held.unlock();
  if (!item) end.engine->expect();
  if (owes_credit) end.engine->in_step([&]() TOWPATH_BUS_LOCKED { end.shared->pipe.grant(); });
  return item;
}

bool take_item_into(StreamEnd& end, SharedBytes& item) {
  if (end.engine->is_inherited()) return false;
  auto held = end.engine->lock();
  if (!end.shared->pipe.take_into(item)) return false;
  const bool owes_credit = end.shared->pipe.owes_credit();
  held.unlock();
  if (owes_credit) end.engine->in_step([&]() TOWPATH_BUS_LOCKED { end.shared->pipe.grant(); });
  return true;
}

void put_item_back(StreamEnd& end, SharedBytes item) {
  if (end.engine->is_inherited()) return;
  end.engine->in_step([&]() TOWPATH_BUS_LOCKED { end.shared->pipe.put_back(std::move(item)); });
}

const std::shared_ptr<Signal>& signal_of(const StreamEnd& end) noexcept {
  return end.shared->changed;
}

const DecodeLimits& limits_of(const StreamEnd& end) noexcept { return end.limits; }

bool has_ended(const StreamEnd& end) {
  return end.engine->is_inherited() ||
         end.engine->look([&]() TOWPATH_BUS_LOCKED { return end.shared->pipe.is_drained(); });
}

Headers reply_headers_of(const StreamEnd& end) {
  if (end.engine->is_inherited()) return {};
  return read_headers(
      end.engine->look([&]() TOWPATH_BUS_LOCKED { return end.shared->pipe.reply_headers(); }));
}

}  // namespace towpath::detail
