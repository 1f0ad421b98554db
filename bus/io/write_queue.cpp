#include <fmt/format.h>

#include <towpath/io/detail/write_queue.hpp>

namespace towpath::detail {

struct WriteQueue::Sink {
  explicit Sink(std::unique_ptr<OutputDevice> to) : device{std::move(to)} {}

  std::unique_ptr<OutputDevice> device;
  Status broken;  // what later writes get, once the stream has failed or ends inside a value
};

struct WriteQueue::Write final : StreamOperation {
  Write(std::shared_ptr<Sink> to, Bytes value) : sink{std::move(to)}, bytes{std::move(value)} {}

  bool attempt() override {
    Status status = sink->broken;
    while (status && written < bytes.size()) {
      const Result<std::size_t> count =
          sink->device->write(ByteView{bytes}.subspan(written), Duration::zero());
      if (count.code() == Errc::timed_out) return false;
      status = count.status();
      written += count.value_or(0U);
    }
    if (status) status = sink->device->flush();
    if (status) {
      promise.set_value();
    } else {
      fail(std::move(status).error());
    }
    return true;
  }

  void fail(Error error) override {
    if (written != 0) {
      error = Error{error.code(),
                    fmt::format("{}, after {} of the value's {} bytes were written",
                                error.message(), written, bytes.size()),
                    error.details()}
                  .with("written", std::to_string(written));
    }
    if (written != 0 || error.code() == Errc::io_error) {
      sink->broken = Error{Errc::closed, "an earlier write broke the stream: " + error.message()};
    }
    promise.set_error(std::move(error));
  }

  std::shared_ptr<Sink> sink;
  Bytes bytes;
  std::size_t written = 0;
  Promise<void> promise;
};

WriteQueue::WriteQueue(int descriptor)
    : strand_{std::make_shared<Strand>(descriptor, Strand::Direction::write)},
      sink_{std::make_shared<Sink>(output_device(strand_->descriptor()))} {}

WriteQueue::WriteQueue(std::ostream& stream)
    : strand_{std::make_shared<Strand>()}, sink_{std::make_shared<Sink>(output_device(stream))} {}

Future<void> WriteQueue::write(Bytes bytes, const Wait& wait) const {
  return strand_->start(std::make_shared<Write>(sink_, std::move(bytes)), wait);
}

}  // namespace towpath::detail
