#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

#include "support.hpp"

namespace {

/// If set, it sees what this thread syncs, and gives the error number for that, or 0.
thread_local std::function<int(const std::filesystem::path&)> on_fsync;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): stands in for libc's
extern "C" int fsync(int descriptor) {
  if (on_fsync) {
    errno = on_fsync(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)));
    if (errno != 0) return -1;
  }
  return static_cast<int>(::syscall(SYS_fsync, descriptor));
}

namespace towpath::transport::testing {
namespace {

// The client's pair from the zmq_curve(7) manual page.
const std::string known_public = "Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID";
const std::string known_secret = "D:)Q[IlAW!ahhC2ac:9*A}h:p?([4%wOTJ%JR%cs";

class Keys : public ::testing::Test {
 protected:
  std::string file_with(const std::string& text) {
    std::ofstream{file, std::ios::binary} << text;
    return file;
  }
  Error loading(const std::string& text) {
    return thrown_by([&] { static_cast<void>(KeyPair::load(file_with(text))); });
  }

  Folder folder;
  std::string file = folder / "bus.key";
};

TEST_F(Keys, ComeBackFromTheirFiles) {
  const KeyPair pair = KeyPair::generate();
  pair.save(file);
  for (const std::string& name : {file, file + "_secret"}) {
    EXPECT_EQ(KeyPair::load(name).secret_text(), pair.secret_text());
    EXPECT_EQ(PublicKey::load(name), pair.public_key());
  }
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(file + "_secret").permissions(),
            perms::owner_read | perms::owner_write);
  std::filesystem::remove(file + "_secret");
  EXPECT_TRUE(says(thrown_by([&] { static_cast<void>(KeyPair::load(file)); }),
                   Errc::invalid_argument, "secret-key"));
  EXPECT_NE(KeyPair::generate().public_key(), pair.public_key());
}

TEST_F(Keys, OverwriteNothing) {
  std::ofstream{file + "_secret"} << "mine";
  EXPECT_TRUE(says(thrown_by([&] { KeyPair::generate().save(file); }), Errc::already_exists, file));
  EXPECT_FALSE(std::filesystem::exists(file));
  EXPECT_EQ(std::filesystem::file_size(file + "_secret"), 4U);
}

TEST_F(Keys, AreReadAsPeopleSaveThem) {
  const std::string line = "secret-key = \"" + known_secret + "\"";
  for (const std::string& text :
       {"# comment\n\nmetadata\n    secret-key = decoy\ncurve\n    " + line + "\n",
        "\xEF\xBB\xBF" + line, "curve\r\n\t" + line + "  # ours\r\n", "curve\r" + line + "\r",
        "curve\n    secret-key=" + known_secret, "curve\n secret-key = '" + known_secret + "'"}) {
    EXPECT_EQ(KeyPair::load(file_with(text)).public_key().text(), known_public) << text;
  }
  EXPECT_EQ(PublicKey::parse(" " + known_public + "\n").text(), known_public);
}

TEST_F(Keys, ThatAreDamagedSayHow) {
  const std::string line = "secret-key = \"" + known_secret + "\"\n";
  EXPECT_TRUE(says(loading("secret-key = \"short\""), Errc::invalid_argument, "5 characters"));
  EXPECT_TRUE(says(loading("secret-key = " + std::string(40, '~')), Errc::invalid_argument, "Z85"));
  EXPECT_TRUE(says(loading("secret-key = " + std::string(40, '#')), Errc::invalid_argument, "Z85"));
  EXPECT_TRUE(says(loading(line + "secret-key = x"), Errc::invalid_argument, "two different"));
  EXPECT_TRUE(says(loading(line + "public-key = " + known_secret), Errc::invalid_argument,
                   "does not belong"));
  EXPECT_TRUE(says(loading({"c\0u\0", 4}), Errc::invalid_argument, "UTF-16"));
  EXPECT_TRUE(says(loading(std::string(70'000, ' ')), Errc::limit_exceeded, "65536"));
  EXPECT_TRUE(says(thrown_by([&] { static_cast<void>(PublicKey::load(folder / "absent")); }),
                   Errc::not_found, "absent"));
}

TEST_F(Keys, AreOnDiskBeforeSaveReturnsOrElseNotThere) {
  std::vector<std::string> synced;
  on_fsync = [&](const std::filesystem::path& path) {
    synced.push_back(is_directory(path) ? "folder" : path.filename().string());
    return synced.back() == "bad.key_secret" ? EIO : 0;
  };
  KeyPair::generate().save(file);
  EXPECT_EQ(synced, (std::vector<std::string>{"bus.key", "folder", "bus.key_secret", "folder"}));

  const std::string bad = folder / "bad.key";
  EXPECT_TRUE(
      says(thrown_by([&] { KeyPair::generate().save(bad); }), Errc::io_error, "bad.key_secret"));
  EXPECT_FALSE(std::filesystem::exists(bad) || std::filesystem::exists(bad + "_secret"));
  on_fsync = nullptr;
}

}  // namespace
}  // namespace towpath::transport::testing
