#include <algorithm>
#include <towpath/runtime/when.hpp>

namespace towpath::detail {
namespace {

struct Join {
  FutureRef all;
  std::vector<FutureRef> inputs;
  Job succeed;
  std::atomic<std::size_t> missing{1};

  void arrive() {
    if (--missing != 0) return;
    // Later errors stay unread, so their exceptions reach the error hook.
    for (const FutureRef& input : inputs) {
      if (Status status = input->status(); !status) {
        all->fail(std::move(status).error());
        return;
      }
    }
    succeed();
  }
};

/// Leaves every list when it ends, so a long-lived future gathers nothing from many races.
class Race final : public FutureState<std::size_t>, private Waiter {
 public:
  explicit Race(std::vector<FutureRef> inputs)
      : inputs_{std::move(inputs)}, entries_(inputs_.size(), Entry{.waiter = this}) {}

  void start() {
    alive_ = FutureRef{this};
    depend_on(inputs_, true);
    // A receive that has no reader left gives up its place, and would win the race by that.
    for (const FutureRef& input : inputs_) input->retain(reader);
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i]->add(entries_[i])) continue;
      if (claim()) {
        entries_[i].chosen = true;
        wake();
      }
      break;
    }
    wake();
  }

 private:
  // Called by the winner and at the end of `start`, in either order.
  void wake() noexcept override {
    if (!is_half_done_.exchange(true)) return;
    const FutureRef alive = std::move(alive_);
    for (std::size_t i = 0; i < inputs_.size(); ++i) inputs_[i]->remove(entries_[i]);
    for (const FutureRef& input : inputs_) input->release(reader);
    const auto winner = std::ranges::find_if(entries_, &Entry::chosen) - entries_.begin();
    inputs_.clear();
    resolve(static_cast<std::size_t>(winner));
  }

  std::vector<FutureRef> inputs_;
  std::vector<Entry> entries_;
  FutureRef alive_;
  std::atomic<bool> is_half_done_{false};
};

}  // namespace

void join(const FutureRef& all, std::vector<FutureRef> inputs, Job succeed) {
  all->depend_on(inputs);
  const auto state = std::make_shared<Join>();
  state->all = all;
  state->inputs = std::move(inputs);
  state->succeed = std::move(succeed);
  state->missing += state->inputs.size();
  for (const FutureRef& input : state->inputs) input->when_ready([state] { state->arrive(); });
  state->arrive();
}

Future<std::size_t> first_of(std::vector<FutureRef> inputs) {
  if (inputs.empty()) {
    return ready_future<std::size_t>(
        Error{Errc::invalid_argument, "when_any needs at least one future"});
  }
  auto* const race = new Race{std::move(inputs)};
  Future<std::size_t> first = adopt<std::size_t>(race);
  race->start();
  return first;
}

}  // namespace towpath::detail
