"""Hashtag count, a record at a time. To step through it, add fm.options(backend="serial")."""

import re

import framemr as fm

POSTS = [
    "First snow on the #Highline #nyc",
    "Three hours on the tarmac again #delayed #NYC",
    "No tags here",
    "#nyc from above. Worth being #delayed",
]


def hashtags(_, post):
    for tag in re.findall(r"#\w+", post):
        yield tag.lower(), 1


def total(tag, counts):
    yield tag, sum(counts)


def count_hashtags(posts):
    return fm.mapreduce(posts, map=fm.per_record(hashtags), reduce=fm.per_key(total), combine=True)


if __name__ == "__main__":
    print(count_hashtags(fm.to_dfs(POSTS)).to_pandas().sort_values("val", ascending=False))
