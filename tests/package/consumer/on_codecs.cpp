#include "barge_towpath.hpp"

int main() {
  const auto barge = towpath::make_flat<canal::Barge>([](flatbuffers::FlatBufferBuilder& builder) {
                       return canal::CreateBargeDirect(builder, "Heron", 40);
                     }).or_throw();
  return barge->name()->str() == "Heron" && barge->tons() == 40 ? 0 : 1;
}
