#pragma once

#include <unistd.h>

#include <string>

namespace towpath::test {

/// Any port on a loopback host that only this process uses. It is for a port that is dialled or
/// bound again after its listener has gone, when another test could have been given it.
inline std::string any_own_port() {
  const auto id = static_cast<unsigned>(::getpid());
  return "tcp://127." + std::to_string(64 + (id >> 16)) + '.' + std::to_string((id >> 8) & 255) +
         '.' + std::to_string(id & 255) + ":0";
}

}  // namespace towpath::test
