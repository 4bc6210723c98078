"""How one process's memory is shared out."""

from dataclasses import dataclass

_MB = 2**20
SMALL_PIECE = _MB // 4
"""A block's share of a bucket costs as much to handle as these bytes do."""


@dataclass(frozen=True)
class Budget:
    """All in bytes. Below a megabyte or so, smaller pieces cost time and save nothing."""

    limit: int
    threads: int

    @property
    def store(self) -> int:
        """For blocks that wait for their reducers."""
        return self.limit * 2 // 5

    @property
    def block(self) -> int:
        """Of results that one task gathers. Cutting them into buckets takes three times that."""
        return min(max(self.limit // (10 * self.threads), _MB), 48 * _MB)

    @property
    def chunk(self) -> int:
        """Of rows that one task reads, or passes to a function, at once."""
        return min(self.block, 16 * _MB)

    @property
    def bucket(self) -> int:
        """A larger one is split again before it is read."""
        return max(self.limit // (8 * self.threads), _MB)

    def usual_bucket(self, total: int) -> int:
        """A chunk, or more where the blocks are so many that their pieces would be small."""
        return max(min(total // self.block * SMALL_PIECE, self.bucket // 2), self.chunk)

    @property
    def group(self) -> int:
        """The rows of one key. Gathering them and calling a function takes a few times that."""
        return max(self.limit // 2, 32 * _MB)
