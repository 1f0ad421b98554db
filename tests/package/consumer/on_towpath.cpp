#include <towpath/towpath.hpp>

#include "barge_towpath.hpp"

int main() {
  constexpr std::chrono::seconds patience{60};
  towpath::Bus lock;
  towpath::Bus wharf;
  wharf.connect(lock.listen("tcp://localhost:0"));
  const auto arrivals = lock.subscribe<canal::Barge>("barges");
  const auto departures = wharf.publisher<canal::Barge>("barges");
  const auto heron = [](flatbuffers::FlatBufferBuilder& builder) {
    return canal::CreateBargeDirect(builder, "Heron", 40);
  };
  departures.send(heron).or_throw();
  return arrivals.receive(patience).value()->tons() == 40 ? 0 : 1;
}
