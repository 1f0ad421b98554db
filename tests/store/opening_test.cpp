// Folders that a publisher must refuse, and damage.
#include <unistd.h>

#include <towpath/codecs/detail/checksum.hpp>

#include "store/support.hpp"

namespace towpath::test {
namespace {

class Opening : public WithStore {
 protected:
  void fill(int count) {
    const auto out = bus.publisher<int>("jobs", {.store = folder, .store_bytes = 1 << 20});
    for (int i = 0; i < count; ++i) out.send_stored(i).get(patience);
  }
  void expect_refusal(const std::string& topic, Errc code, const std::string& cause) {
    const auto before = files();
    try {
      static_cast<void>(bus.publisher<int>(topic, {.store = folder}));
      ADD_FAILURE() << "it opened";
    } catch (const Exception& thrown) {
      EXPECT_EQ(thrown.code(), code);
      EXPECT_NE(std::string{thrown.what()}.find(cause), std::string::npos) << thrown.what();
    }
    EXPECT_TRUE(files() == before);
  }
  static void put(const std::string& path, const std::string& bytes) {
    std::ofstream{path} << bytes;
  }

  Bus bus{Events{}.attach()};
  const std::string segment = folder + "/00000000000000000001.log";
};

TEST_F(Opening, RefusesAStoreInUse) {
  const auto first = bus.publisher<int>("jobs", {.store = folder});
  expect_refusal("jobs", Errc::already_exists, "in use");
}

TEST_F(Opening, RefusesAnotherTopic) {
  fill(1);
  expect_refusal("orders", Errc::invalid_argument, "of the topic jobs");
}

TEST_F(Opening, RefusesAFolderOfOtherFiles) {
  std::filesystem::create_directory(folder);
  put(folder + "/notes.txt", "mine");
  expect_refusal("jobs", Errc::invalid_argument, "notes.txt");
}

TEST_F(Opening, RefusesAReadOnlyFolder) {
  if (::geteuid() == 0) GTEST_SKIP() << "root may write anywhere";
  fill(1);
  std::filesystem::permissions(folder, std::filesystem::perms::owner_write,
                               std::filesystem::perm_options::remove);
  expect_refusal("jobs", Errc::io_error, "Permission denied");
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
}

TEST_F(Opening, RefusesANewerVersion) {
  fill(1);
  std::string state = files().at(folder + "/state-a");
  state[16] = 2;
  std::uint32_t size = 0;
  std::memcpy(&size, &state[20], sizeof size);
  const std::uint64_t check =
      detail::xxh3(as_bytes(state).subspan(16, 8 + (size + 7U) / 8U * std::size_t{8}));
  std::memcpy(&state[8], &check, sizeof check);
  put(folder + "/state-a", state);
  expect_refusal("jobs", Errc::type_mismatch, "newer format version 2");
}

TEST_F(Opening, NamesTheFileAndTheMessagesThatAreMissing) {
  fill(5);
  std::filesystem::resize_file(segment, std::filesystem::file_size(segment) - 100);
  expect_refusal("jobs", Errc::corrupt, "1.log is damaged: messages 4 to 5");
  std::filesystem::remove(segment);
  expect_refusal("jobs", Errc::corrupt, "1.log is missing, with messages 1 to 5");
}

TEST_F(Opening, CutsATornTail) {
  fill(2);
  put(segment, files().at(segment) + std::string(1000, 'x'));
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  send_numbers(out, 2, 3);
  EXPECT_EQ(take_numbers(bus.subscribe<int>("jobs"), 3), numbers(0, 3));
}

TEST_F(Opening, DamageInAnOlderSegmentFailsWhoeverWaitsForIt) {
  {
    const auto out = bus.publisher<int>("jobs", {.store = folder, .store_bytes = 1 << 20});
    for (int i = 0; i < 20; ++i)
      out.send(i, {.user = {{"pad", std::string(8000, ' ')}}}).or_throw();
  }
  std::string bytes = files().at(segment);
  bytes[1000] ^= 1;
  put(segment, bytes);
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  const auto in = bus.subscribe<int>("jobs");
  const Status flushed = out.flush(patience);
  EXPECT_EQ(flushed.code(), Errc::corrupt);
  EXPECT_NE(flushed.error().message().find("1.log is damaged: messages 1 to"), std::string::npos);
  EXPECT_EQ(out.send(0).code(), Errc::corrupt);
  EXPECT_EQ(in.stats().received, 0U);
}

}  // namespace
}  // namespace towpath::test
