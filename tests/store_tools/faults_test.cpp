// Real processes and file systems: SIGKILL, a failing sync, a full disk and a power cut.
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <cstring>
#include <random>

#include "support.hpp"

namespace towpath::testing {
namespace {

/// Takes numbered messages from store_peer's lives, and checks each as it comes.
class NumberedConsumer {
 public:
  NumberedConsumer()
      : thread_{[this] {
          for (const auto& message : numbers_) check(*message, message.info());
        }} {}
  // The producers that were killed will never confirm a goodbye.
  ~NumberedConsumer() { static_cast<void>(bus_.close(std::chrono::milliseconds{0})); }
  NumberedConsumer(const NumberedConsumer&) = delete;
  NumberedConsumer& operator=(const NumberedConsumer&) = delete;

  /// Has the store send all that it still owes.
  void drain(const std::string& folder) {
    Bus last{test::patient()};
    last.connect(address);
    const auto numbers = last.publisher<std::string>(
        "numbers", {.store = folder, .store_bytes = numbered_store_bytes});
    const Status flushed = numbers.flush(test::patience);
    ASSERT_TRUE(flushed) << flushed.error().message();
    EXPECT_EQ(distinct, numbers.stored());
    EXPECT_EQ(highest, numbers.stored());
  }

 private:
  Bus bus_{quiet()};
  Subscription<std::string> numbers_ =
      bus_.subscribe<std::string>("numbers", {.group = "all", .producers = 0});
  std::vector<bool> has_seen_;
  std::optional<std::uint64_t> publisher_;

 public:
  const std::string address = bus_.listen("tcp://127.0.0.1:0");
  std::atomic<std::uint64_t> distinct = 0;
  std::atomic<std::uint64_t> highest = 0;
  std::atomic<std::uint64_t> repeats = 0;

 private:
  void check(const std::string& text, const MessageInfo& info) {
    const auto [publisher, sequence] = info.id();
    EXPECT_TRUE(text == numbered(sequence)) << sequence;
    EXPECT_EQ(publisher, publisher_.value_or(publisher));
    publisher_ = publisher;
    highest = std::max(highest.load(), sequence);
    has_seen_.resize(highest + 1);
    EXPECT_TRUE(!has_seen_[sequence] || info.redelivered()) << "an unmarked repeat: " << sequence;
    ++(has_seen_[sequence] ? repeats : distinct);
    has_seen_[sequence] = true;
  }

  std::jthread thread_;
};

/// An ext4 file system in a file. It is mounted where only this test can see it.
class DiskImage {
 public:
  /// Why images cannot be made here; empty if they can.
  static std::string obstacle() {
    if (::unshare(CLONE_NEWNS) != 0 ||
        ::mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
      return "mounting needs root";
    }
    try {
      const DiskImage trial;
      return {};
    } catch (const std::exception& failure) {
      return failure.what();
    }
  }

  DiskImage() {
    std::filesystem::resize_file(scratch_.write("image", ""), 24 << 20);
    run({"/sbin/mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_itable_init=0,lazy_journal_init=0",
         scratch_.path("image")});
    mount();
  }
  /// The disk as a power cut would leave it now: without what the kernel has not yet written.
  DiskImage(const DiskImage& running) {
    std::filesystem::copy(running.scratch_.path("image"), scratch_.path("image"));
    mount();
  }
  DiskImage& operator=(const DiskImage&) = delete;
  ~DiskImage() { ::umount2(path("").c_str(), MNT_DETACH); }

  void make_read_only() const { run({"mount", "-o", "remount,ro", path("")}); }
  [[nodiscard]] std::string path(const std::string& name) const {
    return scratch_.path("disk/" + name);
  }

 private:
  static void run(const std::vector<std::string>& words) {
    const Exit exit = run_program(words);
    if (exit.code != 0) throw std::runtime_error{words[0] + " failed: " + exit.err};
  }
  void mount() const {
    std::filesystem::create_directory(path(""));
    run({"mount", "-o", "loop,commit=300", scratch_.path("image"), path("")});
  }

  Scratch scratch_;
};

class StoreFaults : public ::testing::Test {
 protected:
  [[nodiscard]] Progress progress() const {
    Progress read;
    std::memcpy(static_cast<void*>(&read), scratch.read("progress").data(), sizeof read);
    return read;
  }

  /// Lets a producer run for a random time after it has said `word`, or from its start.
  void run_and_kill(const std::string& folder, const std::string& address, std::string_view word) {
    Program producer{{STORE_PEER, "flood", folder, progress_file, address}};
    if (!word.empty()) producer.await_out(word);
    std::this_thread::sleep_for(
        std::chrono::microseconds{random() % (word.empty() ? 20'000 : 40'000)});
    producer.signal(SIGKILL);
    ASSERT_TRUE(ended(producer.wait(), -SIGKILL));
  }

  Scratch scratch;
  std::string progress_file = scratch.write("progress", std::string(sizeof(Progress), '\0'));
  std::mt19937 random{std::random_device{}()};
};

// tests/soak/run sets STORE_KILLS to 1000.
TEST_F(StoreFaults, NoKillLosesAMessageWhoseSendReturned) {
  const char* wanted = std::getenv("STORE_KILLS");
  const int kills = wanted != nullptr ? std::stoi(wanted) : 12;
  const std::string folder = scratch.path("store");
  NumberedConsumer consumer;
  std::uint64_t from_intake = 0;
  for (int kill = 0; kill < kills && !HasFailure(); ++kill) {
    // One in four may strike while the store is being opened.
    run_and_kill(folder, consumer.address, kill % 4 == 3 ? "" : "sending");
    const StoreInfo info = StoreFolder{folder}.info().value();
    ASSERT_GE(info.stored, progress().sent) << "at kill " << kill;
    from_intake += info.unsynced;
  }
  EXPECT_TRUE(StoreFolder{folder}.verify().value().empty());
  consumer.drain(folder);
  EXPECT_GE(consumer.distinct, progress().sent);
  std::cout << kills << " kills: " << consumer.distinct << " messages, " << from_intake
            << " found only in the intake, " << consumer.repeats << " marked repeats\n";
}

TEST_F(StoreFaults, AKilledPublishersChildDoesNotKeepItsStoreLocked) {
  EXPECT_TRUE(ended(run_program({STORE_PEER, "orphan", scratch.path("store")}), 0));
}

TEST_F(StoreFaults, AfterAFailedSyncNothingMoreIsTakenOrConfirmed) {
  int failures_in_sending = 0;
  for (int failing = 1; failing <= 12; ++failing) {
    SCOPED_TRACE(failing);
    const std::string folder = scratch.path(std::to_string(failing));
    Program producer{{STORE_PEER, "failing", folder, std::to_string(failing)}};
    const Exit exit = producer.wait();
    std::uint64_t confirmed = 0;
    if (exit.code == 0) {
      ++failures_in_sending;
      confirmed = std::stoull(producer.await_out("confirmed "));
      EXPECT_LT(confirmed, failing);
      EXPECT_TRUE(has(producer.await_out("first "), "cannot sync " + folder));
      EXPECT_EQ(producer.await_out("then "), "io_error");
      EXPECT_NE(producer.await_out("close "), "ok");
    } else {
      EXPECT_TRUE(ended(exit, 1, "cannot sync " + folder));
    }
    Bus bus{quiet()};
    const auto numbers = bus.publisher<std::string>("numbers", {.store = folder});
    EXPECT_GE(numbers.stored(), confirmed);
    EXPECT_LE(numbers.stored(), confirmed + 1);
    const auto all = bus.subscribe<std::string>("numbers", {.group = "all"});
    for (std::uint64_t i = 1; i <= numbers.stored(); ++i) {
      EXPECT_EQ(*all.receive(test::patience).value(), numbered(i));
    }
  }
  EXPECT_GT(failures_in_sending, 2);
}

TEST_F(StoreFaults, AFullDiskIsAnErrorFromSendAndTheStoreGoesOnOnceThereIsRoom) {
  if (const std::string why = DiskImage::obstacle(); !why.empty()) GTEST_SKIP() << why;
  const DiskImage disk;
  std::ofstream{disk.path("ballast")} << std::string(6 << 20, 'b');
  const auto text = [](std::uint64_t i) { return std::to_string(i) + std::string(5000, 'x'); };
  Bus bus{quiet()};
  const auto out =
      bus.publisher<std::string>("t", {.budget_bytes = 1 << 20, .store = disk.path("s")});
  std::uint64_t taken = 0;
  Status sent;
  while ((sent = out.send(text(taken + 1), test::patience))) ++taken;
  ASSERT_EQ(sent.code(), Errc::io_error);
  EXPECT_TRUE(has(sent.error().message(), "No space left on device")) << sent.error().message();
  EXPECT_EQ(StoreFolder{disk.path("s")}.info().value().stored, taken);

  std::filesystem::remove(disk.path("ballast"));
  const auto in = bus.subscribe<std::string>("t", {.group = "g"});
  for (std::uint64_t i = 1; i <= taken; ++i) {
    ASSERT_TRUE(*in.receive(test::patience).value() == text(i)) << i;
  }
  ASSERT_TRUE(out.flush(test::patience));
  EXPECT_TRUE(out.send_stored(text(taken + 1)).result());
  EXPECT_EQ(in.receive(test::patience).value().info().id().sequence, taken + 1);
  EXPECT_TRUE(StoreFolder{disk.path("s")}.verify().value().empty());
}

TEST_F(StoreFaults, AFailedWriteToAnUnmappedIntakeRefusesOneSendAndTheOthersOutliveAKill) {
  const std::string folder = scratch.path("store");
  const Exit exit = run_program({STORE_PEER, "copying", folder});
  EXPECT_TRUE(ended(exit, -SIGKILL));
  EXPECT_EQ(exit.out, "io_error\nio_error\n");

  Bus bus{quiet()};
  const auto out = bus.publisher<std::string>("t", {.store = folder});
  ASSERT_EQ(out.stored(), 3U);
  std::string all;
  const auto add = [&](const StoredMessage& message) {
    (all += message.headers.key + ':') += as_text(message.payload);
    return true;
  };
  StoreFolder{folder}.read({}, add).status().or_throw();
  EXPECT_TRUE(all == ":firsta:smallb:" + std::string(200'000, 'L')) << all.substr(0, 40);
}

TEST_F(StoreFaults, AReadOnlyDiskIsRefusedAndCanBeLookedAt) {
  if (const std::string why = DiskImage::obstacle(); !why.empty()) GTEST_SKIP() << why;
  const DiskImage disk;
  const std::string folder = disk.path("s");
  std::filesystem::copy(KEPT_STORE, folder);
  disk.make_read_only();
  for (const std::string& path : {folder, disk.path("new")}) {
    EXPECT_TRUE(ended(run_program({STORE_PEER, "sample", path}), 1, "Read-only file system"));
  }
  EXPECT_EQ(StoreFolder{folder}.purge().code(), Errc::io_error);
  EXPECT_EQ(sequences_in(folder).size(), 8U);
  EXPECT_TRUE(StoreFolder{folder}.verify().value().empty());
}

TEST_F(StoreFaults, APowerCutLosesNothingThatWasConfirmedOrSeen) {
  if (const std::string why = DiskImage::obstacle(); !why.empty()) GTEST_SKIP() << why;
  const char* wanted = std::getenv("STORE_POWER_CUTS");
  NumberedConsumer consumer;
  auto disk = std::make_unique<DiskImage>();
  for (int cut = wanted != nullptr ? std::stoi(wanted) : 3; cut > 0 && !HasFailure(); --cut) {
    run_and_kill(disk->path("s"), consumer.address, "synced");
    std::ofstream{disk->path("unsynced")} << "text";
    disk = std::make_unique<DiskImage>(*disk);
    ASSERT_FALSE(std::filesystem::exists(disk->path("unsynced"))) << "this was no power cut";

    const StoreInfo info = StoreFolder{disk->path("s")}.info().value();
    EXPECT_GE(info.stored, progress().synced);
    EXPECT_GE(info.stored, consumer.highest);
  }
  consumer.drain(disk->path("s"));
  EXPECT_TRUE(StoreFolder{disk->path("s")}.verify().value().empty());
}

}  // namespace
}  // namespace towpath::testing
