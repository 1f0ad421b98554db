#include "protocol/topics/inflow.hpp"

namespace towpath::protocol {
namespace {

/// Keeps one report, with its reasons, far below the limit on a control message.
constexpr std::size_t most_failures_untold = 256;

bool extend(wire::Range& range, const Slice& slice) {
  if (range.first() + range.count() != slice.first()) return false;
  range = {range.first(), range.count() + slice.count()};
  return true;
}

void add_range(std::vector<wire::Range>& ranges, const Slice& slice) {
  if (ranges.empty() || !extend(ranges.back(), slice)) {
    ranges.emplace_back(slice.first(), slice.count());
  }
}

}  // namespace

void Inflow::note_received(const Slice& slice) noexcept {
  received_ += slice.count();
  charged_ += share_of_batch(slice);
}

void Inflow::release(const Slice& slice) noexcept {
  settled_ += slice.count();
  released_ += share_of_batch(slice);
}

void Inflow::note_handled(const Slice& slice) {
  release(slice);
  if (session_ != nullptr) add_range(handled_, slice);
}

void Inflow::note_returned(const Slice& slice) {
  release(slice);
  if (session_ != nullptr) add_range(returned_, slice);
}

void Inflow::note_failed(const Slice& slice, const Error& why) {
  release(slice);
  if (session_ == nullptr) return;
  const bool is_alike = !failed_.empty() && failed_.back().why.code() == why.code() &&
                        failed_.back().why.message() == why.message();
  if (!is_alike || !extend(failed_.back().range, slice)) {
    failed_.push_back({{slice.first(), slice.count()}, why});
  }
}

void Inflow::note_dropped(const Slice& slice) noexcept {
  release(slice);
  dropped_ += slice.count();
}

bool Inflow::is_report_urgent() const noexcept {
  const bool half_the_messages = settled_ - settled_when_told_ >= received_ - settled_;
  const bool a_quarter_of_the_credit =
      credit_ > released_when_told_ &&
      4 * (released_ - released_when_told_) >= credit_ - released_when_told_;
  return (is_pressed && half_the_messages) || a_quarter_of_the_credit ||
         failed_.size() >= most_failures_untold;
}

void Inflow::report(const Terms& terms) {
  credit_ = std::max(credit_, released_ + terms.window);
  ControlWriter& control = session_->control();
  flatbuffers::FlatBufferBuilder& builder = control.builder();

  std::vector<flatbuffers::Offset<wire::Failure>> failures;
  for (const auto& [range, why] : failed_) {
    const auto reason = control.reason(why);
    failures.push_back(wire::CreateFailure(builder, range.first(), range.count(),
                                           static_cast<std::uint8_t>(why.code()), reason));
  }
  const auto unless_empty = [](const auto& items) { return items.empty() ? nullptr : &items; };
  const auto pace = std::chrono::duration_cast<std::chrono::nanoseconds>(terms.pace).count();
  control.add(wire::CreateSettleDirect(
      builder, id(), unless_empty(handled_), unless_empty(returned_), unless_empty(failures),
      std::exchange(dropped_, 0), credit_, is_paused ? 0 : terms.workers, terms.prefetch,
      static_cast<std::uint64_t>(pace), terms.is_batching, std::exchange(owes_recalled_, false),
      has_finished_));

  ++reports_;
  handled_.clear();
  returned_.clear();
  failed_.clear();
  settled_when_told_ = settled_;
  released_when_told_ = released_;
}

}  // namespace towpath::protocol
