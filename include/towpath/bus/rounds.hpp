#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <towpath/bus/detail/rounds.hpp>
#include <towpath/codecs/handle_codec.hpp>
#include <utility>
#include <vector>

namespace towpath {

/// For the constructor of `Rounds`.
struct RoundsOptions {
  /// Ranks are 0 to `workers` - 1. From 1 to 65,536.
  std::size_t workers = 1;
};

/// The coordinator of an iterative job: each round broadcasts an input, every rank maps it, and the
/// outputs are reduced in rank order, so floating-point results repeat exactly. It serves the
/// methods `name.seat` and `name.step`; a name has one coordinator among linked buses.
///
/// Any thread may use it. Destroying it without `stop` cancels its rounds, and its workers end with
/// `peer_lost`.
template <typename Input, typename Output, Codec InputCodec = HandleCodec<Input>,
          Codec OutputCodec = HandleCodec<Output>>
class Rounds {
  static_assert(detail::CodecOf<InputCodec, Held<Input>> &&
                    detail::CodecOf<OutputCodec, Held<Output>>,
                "each codec's value_type must be the type it is given for");

 public:
  /// Throws `Exception` for a bad name or number of workers.
  Rounds(Bus& bus, std::string_view name, const RoundsOptions& options)
      : Rounds{bus, name, codec_for<Input>(), codec_for<Output>(), options} {}
  Rounds(Bus& bus, std::string_view name, InputCodec input, OutputCodec output,
         const RoundsOptions& options)
      : codecs_{std::make_shared<const Codecs>(std::move(input), std::move(output))},
        coordinator_{bus, name, codecs_->type(), options.workers} {}

  /// Starts a round, after any that are under way, and gives each rank's output in rank order.
  /// `input` is encoded once, before this returns.
  ///
  /// The round waits for ranks that have not joined, and gives its input again to one that was lost
  /// and is restarted. It fails as soon as a rank's map does, with the detail "rank"; when `wait`
  /// ends, with the detail "ranks" for those it still lacks; or with `closed` after `stop`. Outputs
  /// that come too late are discarded, and later rounds are unharmed.
  [[nodiscard]] Future<std::vector<Held<Output>>> gather(Held<Input> input, const Wait& wait = {}) {
    return start(std::move(input), wait)
        .then([codecs = codecs_](const std::vector<SharedBytes>& encoded) {
          std::vector<Held<Output>> outputs;
          outputs.reserve(encoded.size());
          for (const SharedBytes& one : encoded) outputs.push_back(codecs->read_output(one));
          return outputs;
        });
  }

  /// `gather`, then `reduce(reduce(output0, output1), output2)` and so on, on the compute pool.
  template <typename Reduce>
  [[nodiscard]] Future<Held<Output>> run(Held<Input> input, Reduce reduce, const Wait& wait = {}) {
    constexpr bool reduces = detail::Reduces<Reduce, Held<Output>>;
    static_assert(reduces, "a round's reduce takes two outputs and returns one");
    if constexpr (reduces) {
      return start(std::move(input), wait)
          .then([codecs = codecs_,
                 reduce = std::move(reduce)](const std::vector<SharedBytes>& encoded) mutable {
            Held<Output> total = codecs->read_output(encoded.front());
            for (std::size_t rank = 1; rank < encoded.size(); ++rank) {
              total = reduce(std::move(total), codecs->read_output(encoded[rank]));
            }
            return total;
          });
    } else {
      return {};
    }
  }

  /// Sends Stop once the rounds under way have ended, and waits until every worker has taken it or
  /// is lost. Workers that join later get it too. It stands whatever ends the wait.
  Status stop(const Wait& wait = {}) { return coordinator_.stop().result(wait); }
  [[nodiscard]] Future<void> stop_async(const Wait& wait = {}) { return coordinator_.stop(wait); }

 private:
  using Codecs = detail::RoundCodecs<InputCodec, OutputCodec>;

  Future<std::vector<SharedBytes>> start(Held<Input> input, const Wait& wait) {
    return coordinator_.start(detail::encode_data(codecs_->input, std::move(input)), wait);
  }

  std::shared_ptr<const Codecs> codecs_;
  detail::Coordinating coordinator_;
};

/// Works as `rank` for the coordinator of `name`: runs `map` on `executor` for each round, one at a
/// time, so it may keep state. `map` takes a `const Input&` and returns an output or a `Result` of
/// one; if it fails or throws, that round fails and the worker goes on.
///
/// The future succeeds on Stop, and resolves only when `map` is not running. It fails with
/// `peer_lost` if the coordinator is lost, and with `already_exists` if another worker holds the
/// rank and proves alive; until that is known, it waits. `wait` limits the wait for the coordinator
/// and the rank. Cancelling the future gives the rank up.
template <typename Input, typename Output, typename InputCodec, typename OutputCodec, typename Map>
[[nodiscard]] Future<void> join_rounds(Bus& bus, std::string_view name, InputCodec input,
                                       OutputCodec output, std::size_t rank, AnyExecutor executor,
                                       Map map, const Wait& wait = {}) {
  constexpr bool is_callable = std::invocable<Map&, const Input&>;
  constexpr bool maps = std::is_invocable_r_v<Result<Held<Output>>, Map&, const Input&>;
  static_assert(is_callable, "a round's map takes a const Input&");
  static_assert(maps || !is_callable, "a round's map returns an Output, or a Result of one");
  if constexpr (maps) {
    detail::RoundCodecs<detail::Checked<InputCodec, Held<Input>>,
                        detail::Checked<OutputCodec, Held<Output>>>
        codecs{std::move(input), std::move(output)};
    MethodType type = codecs.type();
    return detail::take_rank(
        bus, name, std::move(type), rank, std::move(executor), wait,
        [codecs = std::move(codecs), map = std::move(map)](const SharedBytes& bytes) mutable {
          const Held<Input> given = detail::decode_data(codecs.input, bytes);
          Result<Held<Output>> mapped = map(detail::unheld<Input>(given));
          return detail::encode_data(codecs.output, std::move(mapped).value());
        });
  } else {
    return {};
  }
}
/// The same with the default codecs.
template <typename Input, typename Output, typename Map>
[[nodiscard]] Future<void> join_rounds(Bus& bus, std::string_view name, std::size_t rank,
                                       AnyExecutor executor, Map map, const Wait& wait = {}) {
  return join_rounds<Input, Output>(bus, name, codec_for<Input>(), codec_for<Output>(), rank,
                                    std::move(executor), std::move(map), wait);
}

}  // namespace towpath
