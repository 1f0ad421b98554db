#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <towpath/codecs/detail/message.hpp>
#include <towpath/interop/zeromq_options.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/source.hpp>
#include <vector>

// The handles of towpath::zeromq without their types.

namespace towpath::detail {

enum class PlainPattern { pipeline, broadcast };

class PlainSending {
 public:
  PlainSending(PlainPattern pattern, zeromq::Endpoints endpoints, zeromq::SenderOptions options);
  ~PlainSending();

  [[nodiscard]] const std::vector<std::string>& addresses() const;
  Status send(std::optional<std::string_view> topic, const Encoded& encoded, const Wait& wait);
  Status wait_for_subscribers(std::size_t count, const Wait& wait);
  Status close(const Wait& wait);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

struct PlainFrames {
  SharedBytes topic;
  SharedBytes payload;
};

class PlainReceiving {
 public:
  PlainReceiving(PlainPattern pattern, zeromq::Endpoints endpoints,
                 zeromq::ReceiverOptions options);
  ~PlainReceiving();

  [[nodiscard]] const std::vector<std::string>& addresses() const;
  [[nodiscard]] const DecodeLimits& limits() const;
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const;
  [[nodiscard]] zeromq::ReceiverStats stats() const;

  Poll take(PlainFrames& frames);
  void put_back(std::vector<PlainFrames> unused);
  void report_undecodable(const PlainFrames& frames, const Error& why);
  void report_failed(const PlainFrames& frames, const Error& why);
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace towpath::detail
