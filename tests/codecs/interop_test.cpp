// Against other implementations: the zstd and lz4 programs, and Python's flatbuffers.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "plain_towpath.hpp"
#include "support.hpp"

namespace {

class Interop : public testing::Test {
 protected:
  Interop() { std::filesystem::create_directories(folder_); }
  ~Interop() override { std::filesystem::remove_all(folder_); }

  /// What the shell command `command` prints, given `input`. It finds its own files in $FOLDER.
  Bytes through(const std::string& command, ByteView input) {
    std::ofstream{folder_ / "in", std::ios::binary} << towpath::as_text(input);
    ::setenv("FOLDER", folder_.c_str(), 1);
    ::setenv("SOURCE", TOWPATH_CODEC_TESTS, 1);
    ::setenv("PYTHON", TOWPATH_PYTHON, 1);
    EXPECT_EQ(std::system(("cd \"$FOLDER\" && (" + command + ") <in >out").c_str()), 0) << command;
    Bytes output(std::filesystem::file_size(folder_ / "out"));
    std::ifstream{folder_ / "out", std::ios::binary}.read(reinterpret_cast<char*>(output.data()),
                                                          std::ssize(output));
    return output;
  }

  template <typename C>
  void expect_both_ways(const C& codec, const std::string& program,
                        std::initializer_list<const char*> options) {
    // Noise, a run and repeats, so that there are blocks of every kind.
    Bytes content(700'000);
    std::mt19937 random{1};
    for (std::size_t at = 0; at < 200'000; ++at) {
      content[at] = static_cast<std::byte>(random());
      content[500'000 + at] = static_cast<std::byte>(at % 251);
    }
    EXPECT_TRUE(through(program + " -d", towpath::encode(codec, content).value()) == content);
    for (const char* option : options) {
      const Bytes theirs = through(program + " -c " + option, content);
      towpath::FrameDecoder decoder{codec};
      decoder.feed(theirs);
      decoder.feed(theirs);
      EXPECT_TRUE(decoder.next().value() == content && decoder.next().value() == content) << option;
      EXPECT_TRUE(decoder.finish()) << option;
    }
  }

 private:
  const std::filesystem::path folder_ =
      std::filesystem::path{testing::TempDir()} / ("towpath-interop-" + std::to_string(::getpid()));
};

TEST_F(Interop, Zstd) {
  expect_both_ways(tc::zstd(tc::bytes), "zstd", {"", "in", "--no-check -1 --long=27"});
}

TEST_F(Interop, Lz4) {
  expect_both_ways(tc::lz4(tc::bytes), "lz4",
                   {"", "--content-size -BX -BD -B4 in", "--no-frame-crc"});
}

TEST_F(Interop, PythonFlatBuffers) {
  const auto codec = tc::flatbuffer<sample::Reading>;
  Bytes ours;
  sample::ReadingT reading;
  reading.sensor = "north";
  reading.value = 1.5;
  ASSERT_TRUE(towpath::encode(codec, reading, ours));
  ASSERT_TRUE(towpath::encode(codec, towpath::make_flat<sample::Reading>(reading).value(), ours));

  towpath::FrameDecoder decoder{codec};
  decoder.feed(through(R"("$PYTHON" "$SOURCE/double_readings.py")", ours));
  for (int count = 0; count < 2; ++count) {
    const auto theirs = decoder.next().value().value();
    EXPECT_EQ(theirs->sensor()->str(), "NORTH");
    EXPECT_EQ(theirs->value(), 3.0);
  }
  EXPECT_TRUE(decoder.finish());
}

}  // namespace
