"""Markdown tables, printed a row at a time because a row can take a minute."""


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def times(theirs, ours):
    """How many times smaller `ours` is."""
    return f"{theirs / ours:.1f}x" if ours > 0 else "n/a"
