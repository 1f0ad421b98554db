#include <fmt/format.h>

#include <algorithm>
#include <towpath/codecs/testing.hpp>

namespace towpath::detail {
namespace {

/// Gives `bytes` in two pieces.
class SplitDevice final : public InputDevice {
 public:
  SplitDevice(ByteView bytes, std::size_t split) : rest_{bytes}, piece_{split} {}

  Result<std::size_t> read(std::span<std::byte> room, std::size_t /*needed*/,
                           const Wait& /*wait*/) override {
    const std::size_t count = std::min(room.size(), piece_ != 0 ? piece_ : rest_.size());
    copy_bytes(rest_.first(count), room.data());
    rest_ = rest_.subspan(count);
    piece_ -= std::min(piece_, count);
    return count;
  }

 private:
  ByteView rest_;
  std::size_t piece_;
};

Input split_input(ByteView bytes, std::size_t split) {
  return {std::make_unique<SplitDevice>(bytes, split), DecodeLimits{}};
}

Status sample_fails(std::size_t sample, std::string_view check, std::string_view why) {
  return Error{Errc::failed, fmt::format("sample {}, {}: {}", sample, check, why)};
}

/// The next value of `input` must equal the sample, and end at `end`.
Status expect_sample(const CodecProbe& probe, Input& input, std::size_t sample, std::uint64_t end,
                     std::string_view check, bool reuse = false) {
  const Result<std::optional<bool>> same = probe.matches(input, sample, reuse);
  if (!same) return sample_fails(sample, check, same.error().message());
  if (!same->has_value()) return sample_fails(sample, check, "decode wants more than was written");
  if (!**same) return sample_fails(sample, check, "it decodes to another value");
  if (input.offset() == end) return {};
  return sample_fails(sample, check,
                      fmt::format("decode stops at byte {}, not {}", input.offset(), end));
}

Status check_offset(const CodecProbe& probe, std::size_t sample, ByteView bytes, std::size_t at) {
  const std::string split = fmt::format("split at byte {}", at);
  Input pulled = split_input(bytes, at);
  if (Status status = expect_sample(probe, pulled, sample, bytes.size(), split); !status) {
    return status;
  }

  Input cut = split_input(bytes.first(at), 0);
  if (const auto result = probe.matches(cut, sample, false); result.code() != Errc::truncated) {
    return sample_fails(sample, fmt::format("cut at byte {}", at),
                        result ? "it decodes, and should be truncated"
                               : "it should be truncated, not: " + result.error().message());
  }

  Input pushed{nullptr, DecodeLimits{}};
  pushed.append(bytes.first(at));
  if (const auto early = probe.matches(pushed, sample, false); !early) {
    return sample_fails(sample, split, "it fails instead of waiting: " + early.error().message());
  }
  pushed.append(bytes.subspan(at));
  return expect_sample(probe, pushed, sample, bytes.size(), split);
}

Status check_alone(const CodecProbe& probe, std::size_t sample) {
  Writer out;
  if (const Status status = probe.encode(sample, out); !status) {
    return sample_fails(sample, "encode", status.error().message());
  }
  if (out.size() == 0) {
    return sample_fails(sample, "encode", "it has no bytes, so a stream cannot count it");
  }
  Input whole = split_input(out.view(), 0);
  Status status = expect_sample(probe, whole, sample, out.size(), "round trip");
  for (std::size_t at = 1; status && at < out.size(); ++at) {
    status = check_offset(probe, sample, out.view(), at);
  }
  return status;
}

/// All the samples forwards and then backwards, so that each follows and precedes its neighbours.
Status check_together(const CodecProbe& probe) {
  const auto sample_at = [&](std::size_t turn) {
    return std::min(turn, 2 * probe.samples - 1 - turn);
  };
  Writer out;
  std::vector<std::size_t> ends;
  for (std::size_t turn = 0; turn < 2 * probe.samples; ++turn) {
    if (const Status status = probe.encode(sample_at(turn), out); !status) {
      return sample_fails(sample_at(turn), "encode after other values", status.error().message());
    }
    ends.push_back(out.size());
  }
  for (const bool reuse : {false, true}) {
    Input input = split_input(out.view(), 0);
    for (std::size_t turn = 0; turn < ends.size(); ++turn) {
      Status status = expect_sample(probe, input, sample_at(turn), ends[turn],
                                    reuse ? "into a reused value" : "among other values", reuse);
      if (!status) return status;
    }
  }
  return {};
}

}  // namespace

Status run_codec_checks(const CodecProbe& probe) {
  if (probe.samples == 0) return Error{Errc::invalid_argument, "check_codec needs a sample"};
  for (std::size_t sample = 0; sample < probe.samples; ++sample) {
    if (Status status = check_alone(probe, sample); !status) return status;
  }
  return check_together(probe);
}

}  // namespace towpath::detail
