"""Judges outcomes. Stock decides what is right; the model only says which bytes a killed agent may have lost."""

import numpy

import content
from outcome import summary


def _offsets(view, size):
    """The offsets whose bytes the observation shows, if the file has this size."""
    if view.kind == "read":
        offsets = view.pieces.offsets()
        return offsets[offsets < size]
    return numpy.arange(size if view.kind == "whole" else 0)


def _value(view, size):
    return len(_offsets(view, size)) if view.kind == "read" else size


def predict(view):
    """The error, value and data of an observation, if no write is missing."""
    size = content.size(view.changes)
    return 0, _value(view, size), content.expected(view.changes, _offsets(view, size))


def _author(author):
    return "a hole" if author == content.HOLE else f"step {author}"


def _objection(view, error, value, data):
    """Why the loss of doubtful writes does not explain an observation, or None if it does."""
    size = content.size(view.changes)
    least, most = _value(view, content.size(view.changes, doubtful=False)), _value(view, size)
    if error:
        return "it failed"
    if not least <= value <= most:
        return f"the value must be {most}" if least == most else f"the value must be from {least} to {most}"
    offsets = _offsets(view, size)[:len(data)]
    wrong = numpy.flatnonzero(~content.possible(view.changes, offsets, data))
    if not len(wrong):
        return None
    first, last = offsets[wrong[0]], offsets[wrong[-1]]
    return (f"{len(wrong)} wrong bytes, from offset {first} to {last}; the first is of "
            f"{_author(content.authors_of(data, offsets)[wrong[0]])}, not of "
            f"{_author(content.authors(view.changes)[first])} (steps modulo 255)")


def _name(key):
    return f"rank {key[1]}" if isinstance(key[1], int) else key[1]


def check_stock(views, stock):
    """Where stock and the model disagree, as (number, text). Then the history has a race, or one of them a fault."""
    return stock.problems + [
        (key[0], f"{_name(key)}: got {stock.summaries.get(key, 'nothing')}; the model has {expected}")
        for key, view in views.items() if stock.summaries.get(key) != (expected := summary(*predict(view)))]


def compare(views, stock, tested):
    """Returns the faults, as (number, text), and how many differences a killed agent explains."""
    faults, explained = list(tested.problems), 0
    for key in stock.summaries | tested.summaries:
        wanted, got = stock.summaries.get(key, "nothing"), tested.summaries.get(key, "nothing")
        if got == wanted or key in tested.unseen:
            continue
        text = f"{_name(key)}: got {got}; stock has {wanted}"
        if key not in views or key not in tested.details:
            faults.append((key[0], text))
        elif objection := _objection(views[key], *tested.details[key]):
            faults.append((key[0], f"{text}: {objection}"))
        else:
            explained += 1
    return faults, explained
