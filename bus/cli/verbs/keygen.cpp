#include <fmt/format.h>

#include <towpath/bus/security.hpp>

#include "arguments.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"

namespace towpath::cli {

void keygen(const std::string& name) {
  const std::string file = name.ends_with(".key") ? name : name + ".key";
  const KeyPair keys = KeyPair::generate();
  keys.save(file);
  note(fmt::format("wrote {0}, to give to peers, and {0}_secret, to keep", file));
  Output{}.print(keys.public_key().text() + '\n');
}

}  // namespace towpath::cli
