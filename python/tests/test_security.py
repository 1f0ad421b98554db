import pytest

import towpath


def test_keys_are_saved_and_loaded(tmp_path):
    keys = towpath.KeyPair.generate()
    keys.save(tmp_path / "a.key")
    assert towpath.PublicKey.load(tmp_path / "a.key") == keys.public_key
    assert towpath.KeyPair.load(tmp_path / "a.key").secret_text == keys.secret_text
    assert towpath.KeyPair.from_secret(keys.secret_text).public_key in {keys.public_key}
    assert keys.secret_text not in repr(keys)
    with pytest.raises(towpath.AlreadyExists):
        keys.save(tmp_path / "a.key")
    with pytest.raises(towpath.InvalidArgument):
        towpath.PublicKey.parse("short")
    with pytest.raises(towpath.InvalidArgument, match="allowed"):
        towpath.Bus(keys=keys, allowed=[keys.public_key.text])


def test_only_allowed_keys_are_admitted(address, events):
    server, friend, stranger = (towpath.KeyPair.generate() for _ in range(3))
    with towpath.Bus(keys=server, allowed=[friend.public_key]) as bus:
        bus.listen(address)
        bus.serve("who", None, str, lambda _: towpath.current_call().peer_key)
        with towpath.Bus(keys=friend) as other:
            other.connect(address, server_key=server.public_key)
            assert other.client("who", None, str).call(None) == friend.public_key.text
            other.disconnect(address)
        with towpath.Bus(keys=stranger, on_event=events) as other:
            other.connect(address, server_key=server.public_key)
            assert events.next("refused").cause == "refused"
            assert other.stats().peers == []


def test_rights_limit_a_key_and_keys_change_while_buses_run(address, events, tmp_path):
    server, next_server, reader = (towpath.KeyPair.generate() for _ in range(3))
    rights = towpath.Rights(call=["read.*"])
    with (
        towpath.Bus(keys=server, limited={reader.public_key: rights}, on_event=print) as bus,
        towpath.Bus(keys=reader, on_event=events) as other,
    ):
        bus.listen(address)
        other.connect(address, server_key=[server.public_key])
        for method in ("read.one", "write.one"):
            bus.serve(method, str, str, str.upper)
        read = other.client("read.one", str, str, attempts=5)
        assert read.call("a") == "A"
        with pytest.raises(towpath.Refused):
            other.client("write.one", str, str).call("a")

        with pytest.raises(towpath.Refused):
            bus.keyring().rotate(next_server)
        other.keyring().trust(address, [server.public_key, next_server.public_key])
        bus.keyring().rotate(next_server)
        assert read.call("b") == "B"

        assert bus.keyring().revoke(reader.public_key)
        assert (bus.keyring().admitted(), bus.stats().peers) == ([], [])
        bus.keyring().admit(reader.public_key)
        events.next("peer_up")
        events.next("peer_up")  # until the second session, it goes by the rights of the first
        assert other.client("write.one", str, str, attempts=5).call("c") == "C"

    reader.save(tmp_path / "reader.key")
    assert towpath.Rights.load(tmp_path / "reader.key").publish == (">",)
