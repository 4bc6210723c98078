"""Real data for the examples: New York's flights of 2013, and the text of Python's own manual."""

import json
from pathlib import Path
from pydoc_data.topics import topics

from flights import flights_csv

AIRPORTS = flights_csv().with_name("airports.csv")
WEATHER = flights_csv().with_name("weather.csv")


def manual_as_text(folder):
    """One text file per topic."""
    for title, text in topics.items():
        Path(folder, f"{title}.txt").write_text(text, encoding="utf-8")
    return folder


def manual_as_json(folder):
    """One line of ["title", "text"] per topic."""
    path = Path(folder, "manual.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in topics.items()))
    return path
