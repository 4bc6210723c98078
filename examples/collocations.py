"""Words that go together: those that follow a word at least half the time.

There are thousands of small groups, so the reduce is vectorized: it takes many in one call.
"""

import tempfile

from example_data import manual_as_text

import framemr as fm


def neighbours(k, v):
    words = v["val"].str.lower().str.findall(r"[a-z]+").explode()
    # The index tells which line a word came from, so no pair spans two lines.
    pairs = words.to_frame("word").assign(next=words.groupby(level=0).shift(-1)).dropna()
    return fm.keyval(pairs[["word"]], pairs)


def usual_followers(k, v):
    v["occurrences"] = fm.groups(k).by(v).transform("size")
    pairs = v.groupby(["word", "occurrences", "next"], as_index=False).agg(n=("next", "size"))
    return pairs[(pairs["n"] >= 10) & (2 * pairs["n"] >= pairs["occurrences"])]


def collocations(files):
    return fm.mapreduce(files, map=neighbours, reduce=usual_followers, vectorized_reduce=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(collocations(manual_as_text(folder)).to_pandas().nlargest(15, "n"))
