"""Word count and an inverted index, a record at a time, over JSON rows of ["title", "text"]."""

import re
import tempfile

from example_data import manual_as_json

import framemr as fm

ARTICLES = fm.make_input_format("json", names=["title", "text"])


def words_of(article):
    return re.findall(r"[a-z]+", article.text.lower())


@fm.per_record
def ones(_, article):
    for word in words_of(article):
        yield word, 1


@fm.per_key
def total(word, counts):
    yield word, sum(counts)


@fm.per_record
def mentions(_, article):
    for word in set(words_of(article)):
        yield word, article.title


@fm.per_key
def listing(word, titles):
    yield {"word": word}, {"titles": sorted(titles)}


def word_count(articles):
    return fm.mapreduce(articles, map=ones, reduce=total, combine=True, input_format=ARTICLES)


def inverted_index(articles):
    return fm.mapreduce(articles, map=mentions, reduce=listing, input_format=ARTICLES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        articles = manual_as_json(folder)
        print(word_count(articles).to_pandas().nlargest(10, "val"))
        print(inverted_index(articles).to_pandas().set_index("word").loc[["lambda", "yield"]])
