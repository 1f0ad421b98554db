#pragma once

// Streams of values with futures in place of blocking. The work is done on `io_pool()`.
//
// Given a descriptor, a stream keeps a duplicate of it, so the caller's may be closed at once, and
// a wait for it holds no thread. Given an iostream, that must outlive every future, and a read or
// write that has started holds a thread and cannot be interrupted.

#include <iosfwd>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/detail/buffers.hpp>
#include <towpath/io/detail/strand.hpp>
#include <towpath/io/detail/write_queue.hpp>
#include <towpath/runtime/future.hpp>
#include <utility>

namespace towpath {

/// `StreamReader` with futures. Any thread may use it. It reads ahead, so it must be the stream's
/// only reader. Destroying it is `close`.
template <Codec C>
class AsyncReader {
 public:
  using value_type = typename C::value_type;

  /// Throws if `descriptor` is not open for reading.
  AsyncReader(C codec, int descriptor, const DecodeLimits& limits = {})
      : strand_{std::make_shared<detail::Strand>(descriptor, detail::Strand::Direction::read)},
        source_{std::make_shared<Source>(std::move(codec),
                                         detail::input_device(strand_->descriptor()), limits)} {}
  /// `stream` must outlive every read.
  AsyncReader(C codec, std::istream& stream, const DecodeLimits& limits = {})
      : strand_{std::make_shared<detail::Strand>()},
        source_{std::make_shared<Source>(std::move(codec), detail::input_device(stream), limits)} {}

  /// One that was moved from may only be assigned or destroyed.
  AsyncReader(AsyncReader&&) noexcept = default;
  AsyncReader& operator=(AsyncReader other) noexcept {
    strand_.swap(other.strand_);
    source_.swap(other.source_);
    return *this;
  }
  ~AsyncReader() { close(); }

  /// The next value, or nothing at a clean end. Reads get their values in the order of the calls.
  ///
  /// A read that ends in `cancelled` or `timed_out` has consumed nothing: what had come of its
  /// value is kept for the next read. So is a value whose future is dropped before it was read or
  /// waited for, as after a cancel that came too late.
  [[nodiscard]] Future<std::optional<value_type>> read_async(const Wait& wait = {}) const {
    return strand_->start(std::make_shared<Read>(source_, strand_), wait);
  }

  /// Ends waiting and later reads with `closed`, without blocking. What was read ahead is dropped.
  void close() const noexcept {
    if (strand_) strand_->close();
  }

 private:
  struct Source {
    Source(C held, std::unique_ptr<detail::InputDevice> device, const DecodeLimits& limits)
        : codec{std::move(held)}, input{std::move(device), limits} {
      input.forbid_views();
    }

    void give_back(value_type&& value) {
      const std::lock_guard lock{mutex};
      returned.push_back(std::move(value));
    }
    std::optional<value_type> take_returned() {
      const std::lock_guard lock{mutex};
      if (returned.empty()) return std::nullopt;
      std::optional<value_type> value{std::move(returned.front())};
      returned.pop_front();
      return value;
    }

    C codec;
    detail::Input input;
    std::mutex mutex;  // guards `returned`
    std::list<value_type> returned;
  };

  struct Read final : detail::StreamOperation {
    using Value = std::optional<value_type>;

    Read(std::shared_ptr<Source> from, const std::shared_ptr<detail::Strand>& strand)
        : source{std::move(from)},
          promise{detail::Access::make<Promise<Value>>(new detail::ReturnableState<Value>{
              [weak_source = std::weak_ptr{source},
               weak_strand = std::weak_ptr{strand}](Value&& unseen) {
                const auto held = weak_source.lock();
                if (!held || !unseen) return;
                held->give_back(*std::move(unseen));
                if (const auto reads = weak_strand.lock()) reads->retry();
              }})} {}

    bool attempt() override {
      if (Value returned = source->take_returned()) {
        promise.set_value(std::move(returned));
        return true;
      }
      auto result = source->input.next(source->codec, Duration::zero());
      if (source->input.is_starved()) return false;
      promise.set_result(std::move(result));
      return true;
    }
    void fail(Error error) override { promise.set_error(std::move(error)); }

    std::shared_ptr<Source> source;
    Promise<Value> promise;
  };

  std::shared_ptr<detail::Strand> strand_;
  std::shared_ptr<Source> source_;
};

/// `StreamWriter` with futures. Copies share the stream, and any thread may use them. Destroying
/// the last neither blocks nor cancels: queued writes go on, and the duplicate descriptor closes
/// after them. Nothing waits for them at exit, so wait for the last future.
template <Codec C>
class AsyncWriter {
 public:
  using value_type = typename C::value_type;

  /// Throws if `descriptor` is not open for writing.
  AsyncWriter(C codec, int descriptor) : codec_{std::move(codec)}, queue_{descriptor} {}
  /// `stream` must outlive every write.
  AsyncWriter(C codec, std::ostream& stream) : codec_{std::move(codec)}, queue_{stream} {}

  /// Encodes `value` before returning, and succeeds once the operating system has all of it. Values
  /// are written in the order of the calls. Each holds its bytes until then, so bound the memory by
  /// waiting for earlier futures.
  ///
  /// Any error means that the reader will never get this value. If it was cancelled or timed out
  /// before its first byte, the stream goes on without it. If some of it was written (the error has
  /// the detail "written"), or after an `io_error`, every later write gives `closed`.
  template <typename V = value_type>
  [[nodiscard]] Future<void> write_async(V&& value, const Wait& wait = {}) const {
    Result<Bytes> bytes = towpath::encode(codec_, std::forward<V>(value));
    if (!bytes) return ready_future<void>(bytes.status());
    return queue_.write(std::move(*bytes), wait);
  }

  /// Ends unfinished and later writes with `closed`, without blocking.
  void close() const noexcept { queue_.close(); }

 private:
  C codec_;
  detail::WriteQueue queue_;
};

}  // namespace towpath
