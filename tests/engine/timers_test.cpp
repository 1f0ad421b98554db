#include "protocol/timers.hpp"

#include <gtest/gtest.h>

#include <map>

#include "simulation/seeds.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

TEST(TimerQueue, GivesEntriesByTimeAndThenInTheOrderOfAdding) {
  const std::string failures = run_seeds(20, [](std::uint64_t seed) {
    using Entry = detail::TimerQueue::Entry;
    Random random{seed};
    detail::TimerQueue queue;
    std::vector<Entry> entries(50);
    std::multimap<Time, Entry*> model;
    Time now;
    for (int round = 0; round < 1000; ++round) {
      Entry& entry = entries[random.below(entries.size())];
      queue.remove(entry);
      std::erase_if(model, [&](const auto& known) { return known.second == &entry; });
      const Time due = now + 1ms * static_cast<int>(random.below(30));
      random.chance(0.5) ? queue.add(entry, due) : queue.add_unsorted(entry, due);
      model.emplace(due, &entry);
      require(queue.next() <= model.begin()->first, "the queue would wake too late");
      if (random.chance(0.7)) continue;

      now += 1ms;
      for (; !model.empty() && model.begin()->first <= now; model.erase(model.begin())) {
        require(queue.take_due(now) == model.begin()->second, "an entry came out of turn");
      }
      require(queue.take_due(now) == nullptr && queue.next() > now, "an entry came early");
    }
  });
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(Followups, RunOnceEachAfterTheTimersThatAreDue) {
  protocol::Timers timers;
  std::string order;
  protocol::Timer timer{timers, [&] { order += 't'; }};
  protocol::Followup last{timers, [&] { order += 'c'; }};
  protocol::Followup first{timers, [&] {
                             last.request();
                             order += 'a';
                           }};
  protocol::Followup cancelled{timers, [&] { order += 'x'; }};
  protocol::Followup second{timers, [&] { order += 'b'; }};
  for (protocol::Followup* followup : {&first, &cancelled, &second, &first}) followup->request();
  cancelled.cancel();
  timer.at_end_of_step();
  timers.run();
  EXPECT_EQ(order, "tabc");
  EXPECT_EQ(timers.next(), Time::max());
}

}  // namespace
}  // namespace towpath::simulation
