#include "security.hpp"

#include <fmt/core.h>

#include <array>
#include <towpath/bus/keyring.hpp>

#include "waiting.hpp"

namespace towpath::python {
namespace {

constexpr std::array<std::pair<const char*, std::vector<std::string> Rights::*>, 6> right_names{
    {{"publish", &Rights::publish},
     {"subscribe", &Rights::subscribe},
     {"watch", &Rights::watch},
     {"call", &Rights::call},
     {"serve", &Rights::serve},
     {"forget", &Rights::forget}}};

template <typename Key>
Key key_of(py::handle key, std::string_view what) {
  if (py::isinstance<Key>(key)) return key.cast<Key>();
  throw wrong_type(what, std::same_as<Key, KeyPair> ? "a KeyPair" : "a PublicKey", key);
}

/// From a dict, or `None` for all.
Rights rights_of(py::handle by_name) {
  if (by_name.is_none()) return Rights::all();
  const Options given{py::reinterpret_borrow<py::dict>(by_name)};
  Rights rights;
  for (const auto& [name, patterns] : right_names) given.read(name, rights.*patterns);
  given.read("stats", rights.stats);
  return rights;
}

py::dict load_rights(py::handle file) {
  const Rights rights = Rights::load(path_of(file));
  py::dict by_name;
  for (const auto& [name, patterns] : right_names) {
    py::list list;
    for (const std::string& pattern : rights.*patterns) list.append(to_str(pattern));
    by_name[name] = py::tuple{list};
  }
  by_name["stats"] = rights.stats;
  return by_name;
}

void bind_keyring(py::module_& module) {
  using Self = const Keyring&;
  py::class_<Keyring>{module, "Keyring"}
      .def("admit",
           [](Self self, py::handle given, py::handle by_name) {
             const auto key = key_of<PublicKey>(given, "key");
             const Rights rights = rights_of(by_name);
             without_gil([&] { self.admit(key, rights); });
           })
      .def("revoke",
           [](Self self, py::handle given) {
             const auto key = key_of<PublicKey>(given, "key");
             return without_gil([&] { return self.revoke(key); });
           })
      .def("admitted",
           [](Self self) {
             py::list keys;
             for (const PublicKey& key : self.admitted()) keys.append(key);
             return keys;
           })
      .def("trust",
           [](Self self, const std::string& address, py::handle given) {
             const std::vector<PublicKey> keys = public_keys_of(given, "server_keys");
             without_gil([&] { self.trust(address, keys); });
           })
      .def("rotate", [](Self self, py::handle given, py::handle timeout, bool is_async) {
        return run_or_start(is_async, wait_of(timeout),
                            [self, keys = key_of<KeyPair>(given, "keys")](const Wait& wait) {
                              return self.rotate(keys, wait);
                            });
      });
  module.def("load_rights", &load_rights);
}

}  // namespace

std::vector<PublicKey> public_keys_of(py::handle keys, std::string_view what) {
  std::vector<PublicKey> found;
  if (!keys || keys.is_none()) return found;
  if (!py::isinstance<py::iterable>(keys)) return {key_of<PublicKey>(keys, what)};
  for (const py::handle key : keys) found.push_back(key_of<PublicKey>(key, what));
  return found;
}

Security security_of(const Options& given) {
  Security security{.allowed = public_keys_of(given.find("allowed"), "each of allowed")};
  given.read("allow_plaintext", security.allow_plaintext);
  if (const py::object keys = given.find("keys")) security.keys = key_of<KeyPair>(keys, "keys");
  for (const auto& [key, rights] : py::dict{given.find("limited")}) {
    security.limited.push_back({key_of<PublicKey>(key, "each key of limited"), rights_of(rights)});
  }
  return security;
}

void bind_security(py::module_& module) {
  bind_keyring(module);
  using py::arg;
  py::class_<PublicKey>{module, "PublicKey", "The half of a key pair that may be given to anyone."}
      .def_static("parse", &PublicKey::parse, arg{"text"}, "From 40 characters of Z85.")
      .def_static(
          "load", [](py::handle file) { return PublicKey::load(path_of(file)); }, arg{"file"},
          "From a ZeroMQ certificate file, public or secret.")
      .def_property_readonly("text", &PublicKey::text, "40 characters of Z85.")
      .def("__str__", &PublicKey::text)
      .def("__repr__",
           [](const PublicKey& self) { return fmt::format("PublicKey.parse('{}')", self.text()); })
      .def("__hash__", [](const PublicKey& self) { return py::hash(py::str{self.text()}); })
      .def(
          "__eq__", [](const PublicKey& self, const PublicKey& other) { return self == other; },
          py::is_operator{});
  py::class_<KeyPair>{module, "KeyPair", "What a bus proves itself with."}
      .def_static("generate", &KeyPair::generate, "A new random pair.")
      .def_static("from_secret", &KeyPair::from_secret, arg{"text"}, "From a secret key in Z85.")
      .def_static(
          "load", [](py::handle file) { return KeyPair::load(path_of(file)); }, arg{"file"},
          "From a secret certificate. Given the public one, reads the secret one beside it.")
      .def(
          "save", [](const KeyPair& self, py::handle file) { self.save(path_of(file)); },
          arg{"file"}, "Writes the public certificate, and the secret one to `file` + '_secret'.")
      .def_property_readonly("public_key", &KeyPair::public_key)
      .def_property_readonly("secret_text", &KeyPair::secret_text,
                             "40 characters of Z85. Whoever has them can pass for this bus.");
}

}  // namespace towpath::python
