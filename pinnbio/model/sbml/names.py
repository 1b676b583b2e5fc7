"""The names that SBML's identifiers have in formulas, and fresh names for what the conversion adds."""

from collections.abc import Iterable

from pinnbio.model.tokens import CONNECTIVES

_RESERVED = ("t", *CONNECTIVES)  # these mean something else in a formula


class Names:
    """An identifier is its own name wherever possible. No two things ever share a name."""

    def __init__(self, identifiers: Iterable[str]) -> None:
        self._taken = {*identifiers, *_RESERVED}
        self._respelled = {word: self.fresh(word) for word in _RESERVED}
        self._moved: dict[str, str] = {}

    def fresh(self, wish: str) -> str:
        """Take a name that nothing has yet: the wish, with as many underscores after it as that needs."""
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return wish

    def plain(self, identifier: str) -> str:
        """Return the identifier as a name that formulas can use."""
        return self._respelled.get(identifier, identifier)

    def of(self, identifier: str) -> str:
        """Return the name that the model's formulas use for the element with this identifier."""
        return self._moved.get(identifier) or self.plain(identifier)

    def move(self, identifier: str, wish: str) -> None:
        """Give an element a fresh name, which frees its plain name for something else."""
        self._moved[identifier] = self.fresh(wish)
