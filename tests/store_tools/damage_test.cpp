#include "damaged.hpp"
#include "store/intake.hpp"
#include "support.hpp"

namespace towpath::testing {
namespace {

using Spans = std::vector<StoreDamage::Span>;

class StoreDamaged : public ::testing::Test {
 protected:
  static constexpr const char* older = "00000000000000000004.log";
  static constexpr const char* newer = "00000000000000000007.log";

  void spoil(const std::string& name, std::string_view text) {
    const std::size_t at = as_text(files.at(name)).rfind(text);
    ASSERT_NE(at, std::string_view::npos);
    files.at(name)[at] ^= std::byte{1};
  }
  Sequences messages() {
    Sequences found;
    for (const auto& [sequence, text] : contents_of(files).messages) found.push_back(sequence);
    return found;
  }
  Sequences last_values() {
    const protocol::Restored restored = open_in_memory(files);
    Sequences found;
    for (const auto& value : restored.last_values->before(restored.end))
      found.push_back(value->first);
    return found;
  }
  StoreDamage repair_one() {
    std::vector<StoreDamage> damage = store::repair(folder);
    EXPECT_EQ(damage.size(), 1U);
    return damage.at(0);
  }
  std::string dead_file() { return store::dead_file_name(store::current_state(folder).dead_file); }

  Files files = files_in(KEPT_STORE);
  MemoryFolder folder{files};
  const Contents truth = contents_of(files);
};

TEST_F(StoreDamaged, AnyFlippedByteGivesRightMessagesOrAnErrorAndCanBeRepaired) {
  ASSERT_EQ(truth.messages.size(), 8U);
  for (auto& [name, bytes] : files) {
    const std::size_t used = std::min(as_text(bytes).find_last_not_of('\0') + 9, bytes.size());
    for (std::size_t at = 0; at < used; ++at) {
      bytes[at] = ~bytes[at];
      ASSERT_EQ(fault_in_handling(files, truth, 8), "") << name << " at " << at;
      bytes[at] = ~bytes[at];
    }
  }
}

TEST_F(StoreDamaged, AnyFileMayBeCutShortOrMissing) {
  for (const auto& [name, bytes] : files) {
    Files changed = files;
    for (std::size_t size = std::min<std::size_t>(bytes.size(), 1000); size > 0;
         size -= std::min<std::size_t>(size, 20)) {
      changed[name].resize(size);
      ASSERT_EQ(fault_in_handling(changed, truth, 8), "") << name << " cut to " << size;
    }
    changed.erase(name);
    ASSERT_EQ(fault_in_handling(changed, truth, 8), "") << "without " << name;
  }
}

TEST_F(StoreDamaged, ARepairLosesOnlyTheDamagedBatchAndChangesNoId) {
  spoil(older, "Dee");
  const StoreDamage damage = repair_one();
  EXPECT_EQ(damage.file, older);
  EXPECT_EQ(damage.what, "message 5 cannot be read");
  EXPECT_EQ(damage.lost, (Spans{{5, 5}}));
  EXPECT_EQ(messages(), (Sequences{4, 6, 7, 8, 9, 10, 11}));

  spoil(older, "Cy");
  EXPECT_EQ(repair_one().kept_as, std::string{older} + ".damaged-2");
  EXPECT_EQ(open_in_memory(files).end, 12U);
}

TEST_F(StoreDamaged, AMessageIsSavedFromItsCopyAmongTheLastValues) {
  Bytes& bytes = files[older];
  bytes[as_text(bytes).find("Cy")] ^= std::byte{1};
  EXPECT_EQ(repair_one().lost, Spans{});
  EXPECT_EQ(contents_of(files), truth);
}

TEST_F(StoreDamaged, ALostStartOfASegmentHidesNoEarlierMessageFromASearchByTime) {
  Bytes& bytes = files[newer];
  bytes[as_text(bytes).find("region")] ^= std::byte{1};
  EXPECT_EQ(repair_one().lost, (Spans{{7, 7}}));
  std::uint64_t first = 0;
  store::read_messages(
      folder, {.since = std::chrono::system_clock::time_point{} + std::chrono::hours{1}},
      [&](const StoredMessage& message) { return (first = message.sequence) == 0; });
  EXPECT_EQ(first, 4U);
}

TEST_F(StoreDamaged, WithoutAStateTheSegmentsAndTheIntakeSayWhatItWas) {
  const store::State before = store::current_state(folder);
  files.erase("state-a");
  files["state-b"][40] ^= std::byte{1};
  EXPECT_THROW(open_in_memory(files), Exception);
  const std::vector<StoreDamage> damage = store::repair(folder);
  ASSERT_EQ(damage.size(), 2U);
  EXPECT_TRUE(has(damage[0].what, "the groups' places are lost"));
  EXPECT_EQ(contents_of(files), truth);

  const store::State after = store::current_state(folder);
  EXPECT_EQ(after.id, before.id);
  EXPECT_EQ(after.topic, "orders");
  EXPECT_EQ(after.life, before.life);
  EXPECT_EQ(after.type_of(6), before.type_of(6));
  EXPECT_EQ(after.type_of(7), before.type_of(7));
  EXPECT_EQ(last_values(), (Sequences{1, 2, 5, 6, 10, 11}));
}

TEST_F(StoreDamaged, ALostDeadLetterIsNamedWithItsGroup) {
  spoil(dead_file(), "no such");
  const StoreDamage damage = repair_one();
  EXPECT_TRUE(has(damage.what, "group billing loses message 2")) << damage.what;
  EXPECT_EQ(damage.lost, (Spans{{2, 2}}));
  EXPECT_EQ(store::describe_store(folder).destinations.at(0).dead_letters, 0U);
}

TEST_F(StoreDamaged, ALostLastValueIsNamedAndTheOthersStay) {
  spoil("last-values", "Ada");
  EXPECT_EQ(repair_one().lost, (Spans{{1, 1}}));
  EXPECT_EQ(last_values(), (Sequences{2, 5, 6, 10, 11}));
}

TEST_F(StoreDamaged, AnInterruptedRepairCanBeRunAgain) {
  spoil(older, "Dee");
  spoil("last-values", "Ada");
  files[dead_file()].resize(8);
  files.erase("state-b");
  const Files damaged = files;
  store::repair(folder);
  const Contents repaired = contents_of(files);
  bool has_crashed = true;
  for (int step = 1; has_crashed; ++step) {
    files = damaged;
    folder.syncs_until_crash = step;
    try {
      store::repair(folder);
      has_crashed = false;
      EXPECT_GT(step, 6);
    } catch (const Exception& thrown) {
      ASSERT_EQ(thrown.code(), Errc::abandoned) << thrown.what();
    }
    folder.syncs_until_crash = 0;
    store::repair(folder);
    EXPECT_EQ(contents_of(files), repaired) << step;
    EXPECT_EQ(files[std::string{older} + ".damaged"], damaged.at(older)) << step;
  }
}

TEST_F(StoreDamaged, ARenamedSegmentIsRefusedAndNothingChanges) {
  folder.rename(newer, "00000000000000000006.log");
  const Files before = files;
  EXPECT_THROW(store::repair(folder), Exception);
  EXPECT_EQ(files, before);
}

TEST(UnmappedIntake, HoldsEachMessageThatItTookAndNoneWhoseWriteWasCutShort) {
  Files files;
  MemoryFolder folder{files};
  folder.room = 64;
  store::Intake intake{folder, 4096, 7, 1};
  const auto remains = [&] { return store::Intake::Remains{folder, 7, 1}; };
  const std::string text(100, 'x');
  for (std::uint64_t next = 1; next <= 100; ++next) {  // several times round the ring
    SCOPED_TRACE(next);
    const auto append = [&] { intake.append(next, true, {}, as_bytes(text), {}); };
    ASSERT_TRUE(intake.has_room(text.size(), 0));
    folder.room = next;
    ASSERT_THROW(append(), store::DiskFull);
    ASSERT_TRUE(remains().from(next).empty());
    intake.on_synced(next - 1);

    folder.room = 4096;
    append();
    const std::uint64_t first = std::max<std::uint64_t>(next - 1, 1);
    const auto found = remains().from(first);
    ASSERT_EQ(found.size(), 1U);
    ASSERT_EQ(found[0]->count(), next - first + 1);
    intake.on_synced(next);
    ASSERT_EQ(remains().synced(), next);
  }
}

}  // namespace
}  // namespace towpath::testing
