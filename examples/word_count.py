"""Word count, twice: of words in memory, and of text files with a combiner."""

import tempfile

from example_data import manual_as_text

import framemr as fm


def total(k, v):
    return v.sum()


def count_in_memory(words, chunks, reducers):
    """The numbers of map chunks and of reducers never change the result."""
    return fm.mapreduce(
        fm.to_dfs(words),
        map=lambda k, v: fm.keyval(v, 1),
        reduce=total,
        backend_parameters={
            "local": {"chunk_rows": max(len(words) // chunks, 1), "reducers": reducers}
        },
    )


def split_lines(k, v):
    words = v["val"].str.lower().str.findall(r"[a-z]+").explode().dropna()
    return fm.keyval({"word": words}, {"n": 1})


def totals(k, v):
    return fm.groups(k).by(v).sum()


def count_in_files(files):
    """A sum of sums is the sum, so the reduce can also run before the shuffle."""
    return fm.mapreduce(files, map=split_lines, reduce=totals, vectorized_reduce=True, combine=True)


if __name__ == "__main__":
    words = ["to", "be", "or", "not", "to", "be"] * 20
    for chunks, reducers in [(10, 2), (40, 15)]:
        print(count_in_memory(words, chunks, reducers).to_pandas().sort_values("key"))
    with tempfile.TemporaryDirectory() as folder:
        print(count_in_files(manual_as_text(folder)).to_pandas().nlargest(10, "n"))
