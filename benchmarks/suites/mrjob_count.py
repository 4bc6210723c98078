"""Word count for mrjob, which runs this file as a script for each task."""

from collections.abc import Iterable, Iterator

from mrjob.job import MRJob


class WordCount(MRJob):
    def mapper(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def reducer(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combiner = reducer


def count_words(folder: str) -> list[tuple[str, int]]:
    job = WordCount(["--runner=local", "--no-conf", "--no-bootstrap-mrjob", folder])
    with job.make_runner() as runner:
        runner.run()
        return list(job.parse_output(runner.cat_output()))


if __name__ == "__main__":
    WordCount.run()
