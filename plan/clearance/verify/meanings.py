"""The task of a model that embeds or reranks: to match a question with its answer, by meaning alone. No I/O."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations

Vector = Sequence[float]  # an embedding, or a reranker's one score

# A question shares no word of substance with its answer, so that counting words, as random weights do, earns nothing.
PAIRS = (
    ("Which medicine helps against a headache?", "Aspirin and ibuprofen are drugs that relieve migraine pain."),
    ("How do I bake bread at home?", "Knead flour, yeast and water into dough, then put each loaf in a hot oven."),
    ("Who won the football match?", "Their striker scored two goals, so that soccer team took a league victory."),
    ("What will the weather be tomorrow?", "Forecasts expect rain, strong wind and low temperatures on Tuesday."),
    ("Why does my car not start?", "A dead battery or faulty ignition keeps a vehicle's engine from running."),
    ("How can I save money for old age?", "Invest part of each salary in a pension fund or retirement account."),
    ("What should I feed my puppy?", "Young dogs need kibble and meat, in several small meals daily."),
    ("Which planets orbit the sun?", "Our solar system includes Mercury, Venus, Mars, Jupiter and Saturn."),
    ("How do I learn to play guitar?", "Beginners practise chords and strumming songs on an acoustic instrument."),
    ("Where can I book a cheap flight?", "Budget airlines sell low-cost plane tickets on travel websites."),
    ("My computer has a virus, what now?", "Scan that infected laptop with security software to remove malware."),
    ("When should I plant tomatoes?", "Gardeners sow vegetable seeds in warm soil in spring, after any frost."),
)
DRIFT = 0.25  # how far a text may move from where it was alone, as a share of the distance between different texts


def likeness(question: Vector, answer: Vector) -> float:
    """Their cosine; NaN if either is zero."""
    lengths = math.hypot(*question) * math.hypot(*answer)
    return sum(a * b for a, b in zip(question, answer)) / lengths if lengths else math.nan


def first_wins(scores: Sequence[float]) -> bool:
    return all(scores[0] > other for other in scores[1:])


def agreement(alone: Sequence[Vector], again: Sequence[Vector]) -> list[float]:
    """1 for each of `again` that is where it was alone, else 0. They go through the texts of `alone` in a cycle."""
    distances = [math.dist(a, b) for a, b in combinations(alone, 2)]
    limit = DRIFT * sum(distances) / len(distances)
    expected = (alone[row % len(alone)] for row in range(len(again)))
    return [float(len(a) == len(b) and math.dist(a, b) <= limit) for a, b in zip(expected, again)]


def repeated(text: str, words: int) -> str:
    return " ".join([text] * max(words // len(text.split()), 1))
