#include <sstream>

#include "mcap/channel_type.hpp"
#include "mcap/merger.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace towpath;
  std::istringstream input{
      std::string{mcap::magic}.append(reinterpret_cast<const char*>(data), size)};
  try {
    mcap::Reader reader{input, std::size_t{1} << 20};
    mcap::Merger merger{reader, mcap::Outline{input, {}}, 4096};
    while (const auto message = merger.next()) {
      const mcap::Channel& channel = reader.channel(*message);
      static_cast<void>(mcap::type_of(channel, reader.schema(channel)));
      static_cast<void>(mcap::checksum(message->data));
    }
  } catch (const Exception&) {
    return 0;  // a refusal is a right answer; any other exception is not
  }
  return 0;
}
