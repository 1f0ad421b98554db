// The parts of a link: its rings and files, against a peer that breaks the rules.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

#include "protocol/wire/frame.hpp"
#include "scribbler.hpp"
#include "support.hpp"
#include "transport/shm/knock.hpp"

namespace towpath::transport::shm {
namespace {

using test::numbered;

/// A writer and a reader on one small ring, without a pool.
struct SmallRing {
  void put(const RecordHeader& header) {
    RingWriter raw{{&control, memory}};
    raw.write(std::as_bytes(std::span{&header, 1}));
    static_cast<void>(raw.publish());
  }
  Status read() {
    Status sound = reader.read(ring, 1000, packets);
    static_cast<void>(ring.release());
    return sound;
  }

  RingControl control{};
  Bytes memory = Bytes(128);
  NoteSocket nowhere{Descriptor{}};
  PacketWriter writer{{&control, memory}, nowhere, nullptr, nullptr};
  RingReader ring{{&control, memory}};
  PacketReader reader{{}};
  std::vector<Packet> packets;
};

TEST(Ring, CarriesPacketsThatEndAtEveryOffsetOrAreLongerThanIt) {
  SmallRing link;
  std::vector<Packet> sent;
  sent.reserve(300);
  for (std::size_t size = 0; size < 300; ++size) {
    sent.push_back({numbered(size, size), numbered(size + 1, size * 7 % 200)});
  }
  link.writer.send(sent);
  for (int turn = 0; turn < 10'000 && link.packets.size() < sent.size(); ++turn) {
    ASSERT_TRUE(link.read());
    link.writer.resume();
  }
  ASSERT_EQ(link.packets.size(), sent.size());
  for (std::size_t index = 0; index < sent.size(); ++index) {
    EXPECT_TRUE(link.packets[index].head == sent[index].head &&
                link.packets[index].body == sent[index].body)
        << index;
  }
}

TEST(Ring, WakesItsReaderOnceForEachSleep) {
  SmallRing link;
  RingWriter writer{{&link.control, link.memory}};
  const auto write = [&] { return writer.write(as_bytes("x")) == 1 && writer.publish(); };
  EXPECT_TRUE(write());
  EXPECT_FALSE(write());
  EXPECT_FALSE(link.ring.await_input());
  ASSERT_TRUE(link.ring.refresh());
  EXPECT_TRUE(link.ring.await_input());
  EXPECT_TRUE(write());
}

TEST(Ring, HasNoRoomWhileItsReadersPositionIsNonsense) {
  SmallRing link;
  RingWriter writer{{&link.control, link.memory}};
  link.control.read = 5000;
  EXPECT_EQ(writer.write(Bytes(1000)), 0U);
}

TEST(Ring, RefusesRecordsThatPointOutsideWhatWasShared) {
  Descriptor file;
  const auto slab = Mapping::create(4096, Mapping::Access::read, file);
  const auto outcome = [&](const RecordHeader& header) {
    SmallRing link;
    EXPECT_TRUE(link.reader.add_slab(1, file));
    link.put(header);
    return link.read().code();
  };
  EXPECT_EQ(outcome({.body_bytes = 4088, .slab = 1, .offset = 8, .loan = 1023}), Errc::ok);
  for (const RecordHeader& header : {RecordHeader{.head_bytes = 0xFFFF'FFFF},
                                     {.body_bytes = 0x20'0000},
                                     {.body_bytes = 8, .slab = 2},
                                     {.body_bytes = 4089, .slab = 1, .offset = 8},
                                     {.body_bytes = 16, .slab = 1, .offset = 0xFFFF'FFF8},
                                     {.body_bytes = 8, .slab = 1, .offset = 4},
                                     {.body_bytes = 8, .slab = 1, .loan = 1024}}) {
    EXPECT_EQ(outcome(header), Errc::protocol_error);
  }
}

TEST(Ring, OfRandomContentsYieldsOnlySoundPackets) {
  std::mt19937 random{1};
  std::size_t packets = 0;
  for (int round = 0; round < 1500; ++round) {
    Bytes script(400);
    for (std::byte& byte : script) byte = std::byte(random() % 4 == 0 ? random() : 0);
    packets += test::read_scribbled_ring(script, false);
  }
  EXPECT_GT(packets, 20U);
}

TEST(Files, ThatCouldShrinkAreNotMapped) {
  const Descriptor loose{::memfd_create("loose", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  ASSERT_EQ(::ftruncate(loose.get(), 4096), 0);
  EXPECT_FALSE(Mapping::adopt(loose, 4096, Mapping::Access::read));
  EXPECT_FALSE(Mapping::adopt(Descriptor{}, 4096, Mapping::Access::read));
  ASSERT_EQ(::fcntl(loose.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  EXPECT_FALSE(Mapping::adopt(loose, 4095, Mapping::Access::read));
  EXPECT_TRUE(Mapping::adopt(loose, 4096, Mapping::Access::read));
}

TEST(Files, OfASlabCanBeWrittenOnlyByTheirMaker) {
  Descriptor file;
  const auto slab = Mapping::create(4096, Mapping::Access::read, file);
  EXPECT_FALSE(Mapping::adopt(file, 4096, Mapping::Access::write));
  EXPECT_EQ(::write(file.get(), "x", 1), -1);
  EXPECT_EQ(::ftruncate(file.get(), 0), -1);
  *slab->data() = std::byte{7};
  EXPECT_EQ(*Mapping::adopt(file, 4096, Mapping::Access::read)->data(), std::byte{7});
}

TEST(Knock, IsAHeartbeatOfNoSession) {
  EXPECT_TRUE(knock().head == protocol::make_frame({}, as_bytes("memory/1")).head);
}

}  // namespace
}  // namespace towpath::transport::shm
