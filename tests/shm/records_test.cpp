// Batches that are built, and read, in shared memory.
#include <gtest/gtest.h>

#include <random>

#include "protocol/topics/batch_builder.hpp"
#include "protocol/topics/data_message.hpp"

namespace towpath::protocol {
namespace {

/// A hundred records, as a subscriber is lent them. The test can still write `memory`.
struct LentRecords {
  explicit LentRecords(std::size_t first_with_key) {
    BatchBuilder builder;
    for (std::size_t index = 0; index < 100; ++index) {
      const std::string payload(index / 10, 'x');
      builder.grow(100);
      index < first_with_key ? builder.append(as_bytes(payload))
                             : builder.append(as_bytes(payload), "key");
    }
    const Message sent = data_message({}, {builder.seal().batch, 0, 100}).message;
    memory->assign(sent.body.begin(), sent.body.end());
    const Incoming lent{
        sent.kind, {sent.fixed.data(), sent.fixed_size}, {memory, *memory}, memory->size(), true};
    batch = parse_data(lent, 1000).value().batch;
  }

  std::shared_ptr<Bytes> memory = std::make_shared<Bytes>();
  std::shared_ptr<Batch> batch;
};

TEST(LentRecords, AreReadInPlaceAndNeverOutsideItWhateverTheyBecome) {
  const LentRecords lent{100};
  ASSERT_EQ(lent.batch->records.data(), lent.memory->data());
  ASSERT_EQ(lent.batch->count(), 100U);
  EXPECT_EQ(as_text(lent.batch->payload(35)), "xxx");

  std::mt19937 random{1};
  for (std::byte& byte : *lent.memory) byte = static_cast<std::byte>(random());
  const std::array<std::uint32_t, 3> some{0, 50, 99};
  for (const std::shared_ptr<Batch>& batch : {lent.batch, copy_records(*lent.batch, some)}) {
    for (std::uint32_t index = 0; index < batch->count(); ++index) {
      const auto start =
          static_cast<std::size_t>(batch->payload(index).data() - batch->records.data());
      EXPECT_LE(start + batch->payload(index).size(), batch->offsets[index + 1]);
      EXPECT_TRUE(batch->header_block(index).empty());
    }
  }
}

TEST(LentRecords, AreCopiedIfAnyHasHeaders) {
  for (const std::size_t first_with_key : {0U, 99U}) {
    const LentRecords lent{first_with_key};
    std::ranges::fill(*lent.memory, std::byte{0xFF});
    EXPECT_EQ(as_text(lent.batch->payload(35)), "xxx");
    EXPECT_EQ(find_header(lent.batch->header_block(99), HeaderKind::key), "key");
  }
}

TEST(Batches, AreBuiltInSharedBlocksWhileTheyFillThemAndThereAreAny) {
  std::shared_ptr<std::byte[]> spare = std::make_unique<std::byte[]>(block_bytes);
  const std::shared_ptr<std::byte[]> shared = spare;
  BatchBuilder builder{1, [&] { return std::move(spare); }};
  const Bytes payload(block_bytes / 10);
  const auto is_shared = [&](int count) {
    for (int index = 0; index < count; ++index) {
      builder.grow(record_size(payload.size(), 0));
      builder.append(payload);
    }
    return builder.seal().batch->records.data() == shared.get();
  };
  EXPECT_FALSE(is_shared(1));
  EXPECT_FALSE(is_shared(9));
  EXPECT_TRUE(is_shared(9));
  EXPECT_FALSE(is_shared(9));
}

}  // namespace
}  // namespace towpath::protocol
