"""The lists of things that a researcher may swap, to which a user's own code can add."""

import re
from collections.abc import Mapping
from typing import NoReturn

from ttig.errors import UserError


class Registry[Entry](dict[str, Entry]):
    """Entries by the name that configs and stored folders give them."""

    def __init__(self, kind: str, built_in: Mapping[str, Entry]) -> None:
        super().__init__(built_in)
        self._kind = kind
        self.built_in = tuple(built_in)

    @property
    def added(self) -> list[str]:
        """The names of the user's entries."""
        return [name for name in self if name not in self.built_in]

    def add(self, name: str, entry: Entry) -> None:
        """Adds an entry, or replaces one that was added before, as when a notebook's cell runs again.

        Args:
            name: Lower-case letters, digits and underscores. It must not be the name of one of ttig's own.
            entry: Of the same type as the others.
        """
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise UserError(f"A {self._kind} cannot be named {name!r}. Use lower-case letters, digits and underscores.")
        if name in self.built_in:
            raise UserError(f"ttig has a {self._kind} named {name!r} already. Give yours another name.")
        self[name] = entry

    def require(self, name: str) -> None:
        if name not in self:
            self.__missing__(name)

    def __missing__(self, name: str) -> NoReturn:
        raise UserError(
            f"There is no {self._kind} {name!r}. Name one of {', '.join(self)}. If it is your own, first run the code "
            "that adds it: import that in Python, or give its file to a command with --plugin."
        )
