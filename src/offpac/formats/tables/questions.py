"""Gathering what a user must say about a source, so that one refusal lists all of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from offpac.errors import InputError


class Questions:
    """Sentences that each name a cause and what settles it. `name` is the source's."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sentences: list[str] = []

    def add(self, *sentences: str) -> None:
        self.sentences += [sentence for sentence in sentences if sentence not in self.sentences]

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Keep an `InputError` from the block for later, and go on after the block."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def settle(self) -> None:
        """Refuse the source if anything is open."""
        if len(self.sentences) > 1:
            items = "".join(f"\n- {sentence}" for sentence in self.sentences)
            raise InputError(f"{self.name} leaves {len(self.sentences)} things to settle:{items}")
        for sentence in self.sentences:
            is_placed = sentence.startswith(self.name)
            raise InputError(sentence if is_placed else f"{self.name}: {sentence}")
