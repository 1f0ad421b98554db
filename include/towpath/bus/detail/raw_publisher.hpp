#pragma once

#include <cstddef>
#include <memory>
#include <towpath/bus/stats.hpp>
#include <towpath/bus/topic_options.hpp>
#include <towpath/codecs/detail/message.hpp>
#include <towpath/runtime/future.hpp>

namespace towpath::detail {

class Engine;
class PublisherCore;

/// A publisher without its type. The copies of a `Publisher` share one; destroying it closes.
class RawPublisher {
 public:
  RawPublisher(std::shared_ptr<Engine> engine, std::string_view topic, WireType type,
               PublisherOptions options);
  ~RawPublisher();
  RawPublisher(const RawPublisher&) = delete;
  RawPublisher& operator=(const RawPublisher&) = delete;

  /// `headers` may be null.
  Status send(const Encoded& message, const Headers* headers, const Wait& wait);
  Future<void> send_async(const Encoded& message, const Headers* headers, const Wait& wait);
  Future<void> send_tracked(const Encoded& message, const Headers* headers, const Wait& wait);
  Future<void> send_stored(const Encoded& message, const Headers* headers, const Wait& wait);
  enum class Until : std::uint8_t { handled, stored };
  /// Either of those two, with an error of its own if the message was not queued.
  Result<Future<void>> send_followed(const Encoded& message, const Headers* headers, Until until,
                                     const Wait& wait);
  /// Whether its `send` waits for the disk even if told not to wait: it is too large to be safe in
  /// the store before it is synced.
  [[nodiscard]] bool must_sync(const Encoded& message, const Headers* headers) const;

  Status sync(const Wait& wait);
  Future<void> sync_async(const Wait& wait);
  [[nodiscard]] std::uint64_t stored() const;
  Result<std::uint64_t> redrive(std::string_view group);
  Result<std::uint64_t> purge(std::string_view group);

  Status wait_for_subscribers(std::size_t count, const Wait& wait);
  Future<void> wait_for_subscribers_async(std::size_t count, const Wait& wait);
  Status flush(const Wait& wait);
  Future<void> flush_async(const Wait& wait);
  Status finish(const Wait& wait);
  Future<void> finish_async(const Wait& wait);
  Status close(const Wait& wait);
  Status forget_group(std::string_view group);
  [[nodiscard]] PublisherStats stats() const;

 private:
  std::shared_ptr<PublisherCore> core_;
};

}  // namespace towpath::detail
