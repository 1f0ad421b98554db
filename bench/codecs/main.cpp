#include "record.hpp"

namespace bench {

const std::vector<Record>& records() {
  static const std::vector<Record> all = [] {
    std::vector<Record> made;
    for (std::uint32_t index = 0; index < record_count; ++index) {
      const double price = 101.37 + index;
      made.push_back({.id = 0x1234'5678'9ABCU + index,
                      .time = 1'700'000'000'000'000'000 + index,
                      .bid = price,
                      .ask = price + 0.01,
                      .last = price - 0.02,
                      .symbol = std::string(3 + index % 4, static_cast<char>('A' + index % 26)),
                      .depth = std::vector(8, 0.25F + static_cast<float>(index))});
    }
    return made;
  }();
  return all;
}

}  // namespace bench

int main(int argc, char** argv) {
  const bench::Suite suite{argc, argv};
  if (suite.wants("stream")) bench::measure_stream();

  const bench::Library ours = bench::towpath_fields();
  const std::vector<bench::Library> peers = bench::peer_libraries();
  const auto compare = [&](const char* name, bench::Side bench::Library::* job) {
    std::vector<bench::Side> sides;
    sides.reserve(peers.size());
    for (const bench::Library& peer : peers) sides.push_back(peer.*job);
    suite.compare(name, "M records/s", ours.*job, sides);
  };
  compare("fields encode", &bench::Library::encode);
  compare("fields decode, reused value", &bench::Library::decode_reused);
  compare("fields decode, fresh value", &bench::Library::decode_fresh);

  const bench::Library reflected = bench::towpath_reflected();
  const bench::Library by_hand = bench::towpath_versioned();
  const auto compare_struct = [&](const char* name, bench::Side bench::Library::* job) {
    suite.compare(name, "M records/s", reflected.*job, {by_hand.*job});
  };
  compare_struct("struct encode", &bench::Library::encode);
  compare_struct("struct decode, reused value", &bench::Library::decode_reused);
  compare_struct("struct decode, fresh value", &bench::Library::decode_fresh);
  bench::compare_tables(suite);
}
