"""What a key may do, and keys that change while a bus runs."""

import copyreg
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from towpath import _native
from towpath._errors import InvalidArgument
from towpath._native import KeyPair, PublicKey
from towpath._waiting import result


def _public_key(text: str) -> PublicKey:
    return PublicKey.parse(text)


def _key_pair(secret: str) -> KeyPair:
    return KeyPair.from_secret(secret)


# So that keys can be given to the workers of `multiprocessing`.
copyreg.pickle(PublicKey, lambda key: (_public_key, (key.text,)))
copyreg.pickle(KeyPair, lambda keys: (_key_pair, (keys.secret_text,)))


@dataclass(frozen=True, kw_only=True)
class Rights:
    """What the holder of a key may do at the bus that limits it.

    Each list has patterns, as subscriptions do, and what none of them matches is denied.
    """

    publish: Sequence[str] = ()
    subscribe: Sequence[str] = ()
    watch: Sequence[str] = ()
    """Topics that it may only tap."""
    call: Sequence[str] = ()
    serve: Sequence[str] = ()
    forget: Sequence[str] = ()
    """Topics whose publishers it may tell to forget a group."""
    stats: bool = False

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> "Rights":
        """From the `rights` section of a certificate file; every right if it has none."""
        return cls(**_native.load_rights(file))


def rights_by_name(rights: Rights) -> dict[str, object]:
    if not isinstance(rights, Rights):
        raise InvalidArgument(f"rights must be a Rights, not {type(rights).__name__}")
    return vars(rights)


class Keyring:
    """Changes the keys of a bus that has some. Made by `Bus.keyring`."""

    __slots__ = ("_bus", "_raw")

    def __init__(self, raw: _native.Keyring, bus: object) -> None:
        self._raw = raw
        self._bus = bus

    def admit(self, key: PublicKey, rights: Rights | None = None) -> None:
        """Lets `key` connect, with these rights in place of any it had. By default it has all."""
        self._raw.admit(key, None if rights is None else rights_by_name(rights))

    def revoke(self, key: PublicKey) -> bool:
        """Ends the key's sessions, and neither admits nor trusts it any more. False if unknown."""
        return self._raw.revoke(key)

    def admitted(self) -> list[PublicKey]:
        """The keys that may connect, limited ones too."""
        return self._raw.admitted()

    def trust(self, address: str, server_keys: Iterable[PublicKey]) -> None:
        """Replaces the server keys of an address that was given to `connect` with some."""
        self._raw.trust(address, server_keys)

    def rotate(self, keys: KeyPair, timeout: float | None = None) -> None:
        """Has the bus prove itself with `keys` from now on, losing and repeating nothing.

        Raises `Refused`, with nothing changed, unless every peer admits or trusts the new key.
        """
        self._raw.rotate(keys, timeout, False)

    async def rotate_async(self, keys: KeyPair, timeout: float | None = None) -> None:
        """`rotate`, for asyncio."""
        await result(self._raw.rotate(keys, timeout, True))
