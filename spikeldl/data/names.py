"""Column names as people type them: matching, choosing, and knowing an ID by its name."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, pairwise

from spikeldl.errors import DataError

# Columns as a user names them: "a,b,c" or a list. See `choose_columns`.
Selection = str | Sequence[str]

_ID_NAME = re.compile(
    r"unnamed \d+|index level \d+|level 0|(.* )?(id|uuid|guid)|name|file|path|image"
    r"|(row|sample|subject|patient|record|case|item|user|image|img|file) ?"
    r"(id|name|names|number|no|index|path)"
)
# These may number the rows, or be measurements: nitric oxide, an inner diameter, a seat's row.
_NUMBER_NAME = re.compile(r"#|id .*|index|idx|no|nr|row|sample")
_UNIT = re.compile(r"(.*?)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\]|\s/\s*(\S+))")


class DataWarning(UserWarning):
    """Part of the data is left out, or cannot be checked."""


def tidy(name: str) -> str:
    """Return `name` with single spaces and composed accents: what looks alike is then equal."""
    return " ".join(unicodedata.normalize("NFC", name).split())


@lru_cache(maxsize=2**17)  # Each of a wide table's names is judged several times.
def words(name: str) -> str:
    """Return `name` as lower-case words: "SampleID" and "sample_id" give "sample id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_.:'-]+", " ", spaced).strip().casefold()


def name_key(name: str) -> str:
    """Return what is left of a name without its letter case, spacing and joining marks."""
    # Between digits a mark matters: 1.5 is not 15, nor is -5 the same as 5.
    sign = "-" if re.match(r"\s*-\d", name) else ""
    return sign + re.sub(r"(?<!\d) | (?!\d)", "", words(name))


def split_unit(name: str) -> tuple[str, str | None]:
    """Return a header's quantity and unit, as in "Current (µA)", "t [s]" or "U / V". µ gives u."""
    found = _UNIT.fullmatch(name := tidy(name))
    if not found:
        return name, None
    unit = "".join(part or "" for part in found.groups()[1:]).strip()
    return found[1], unicodedata.normalize("NFKC", unit).replace("μ", "u")


def shows_order(names: Sequence[str]) -> bool:
    """Tell whether names differ only in numbers that rise, as x1, x2, x3 do."""
    numbers = [tuple(map(int, re.findall(r"\d{1,18}", name))) for name in names]
    alike = len({re.sub(r"\d+", "", name) for name in names}) == 1
    return alike and all(first < second for first, second in pairwise(numbers))


def is_id_name(name: str) -> bool:
    """Tell whether a column so named identifies something, and measures nothing."""
    return _ID_NAME.fullmatch(words(name)) is not None


def is_number_name(name: str) -> bool:
    """Tell whether a column so named is an ID if no value in it repeats."""
    return _NUMBER_NAME.fullmatch(words(name)) is not None


def quote_names(names: Sequence[str | int], most: int = 8) -> str:
    """List names for a message, leaving out the middle of a long list."""
    quoted = [f"{name!r:.60}" for name in names]
    if len(quoted) > most:
        quoted[most // 2 : -most // 2] = [f"({len(quoted) - most} more)"]
    return ", ".join(quoted)


def match_columns(
    wanted: Sequence[str], names: Sequence[str], source: str, *, renamed: bool = False
) -> list[int]:
    """Return where each wanted name stands. Exact spelling wins over `name_key`.

    With `renamed`, the columns that have none of the wanted names stand for the others, in order.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for index, name in enumerate(names):
        exact[name].append(index)
    if not all(name in exact for name in wanted):
        taken = set(wanted)
        for index, name in enumerate(names):
            if name not in taken:
                loose[name_key(name)].append(index)
    found = [exact.get(name) or loose.pop(name_key(name), []) for name in wanted]
    if renamed:
        others = iter(sorted(set(range(len(names))).difference(*found)))
        found = [places or list(islice(others, 1)) for places in found]
    if missing := [name for name, places in zip(wanted, found, strict=True) if not places]:
        spare = [names[index] for places in loose.values() for index in places]
        close = difflib.get_close_matches(missing[0], spare, n=1)
        raise DataError(
            f"{source} has no column {quote_names(missing)}. Its columns are {quote_names(names)}. "
            + (f"Is {close[0]!r} meant?" if close else "Check the names in its header.")
        )
    for name, places in zip(wanted, found, strict=True):
        if len(places) > 1:
            raise DataError(
                f"{source} has {len(places)} columns named {name!r}. Rename all but one."
            )
    return [places[0] for places in found]


def split_selection(selection: Selection | None) -> list[str]:
    """Return the items of a selection."""
    items = selection.split(",") if isinstance(selection, str) else selection or ()
    return [item for item in (str(item).strip() for item in items) if item]


def selected_names(*selections: Selection | None) -> list[str]:
    """Return the items that cannot be positions, and so must be in a header."""
    return [item for one in selections for item in split_selection(one) if not item.isdecimal()]


def choose_columns(
    selection: Selection | None, names: Sequence[str] | None, width: int, source: str
) -> list[int]:
    """Resolve names, positions counted from 1, ranges ``first:last`` and patterns ``joy_*``."""
    if not selection:
        return []
    folded = [tidy(name).casefold() for name in names or ()]
    known = set(folded)

    def resolve(item: str) -> list[int]:
        if tidy(item).casefold() not in known:
            if item.isdecimal() and 1 <= int(item) <= width:
                return [int(item) - 1]
            if item.count(":") == 1:
                first, last = (end.strip() for end in item.split(":"))
                start = resolve(first)[0] if first else 0
                stop = resolve(last)[0] if last else width - 1
                return list(range(min(start, stop), max(start, stop) + 1))
            literal = re.escape(tidy(item).casefold())
            pattern = re.compile(literal.replace(r"\*", ".*").replace(r"\?", "."))
            if hits := [at for at, name in enumerate(folded) if pattern.fullmatch(name)]:
                return hits
        if names is None:
            raise DataError(
                f"{source} has no header, so it has no column {item!r}. "
                f"Give positions from 1 to {width}, such as {max(width - 2, 1)}:{width}."
            )
        return match_columns([item], names, source)

    chosen = [index for item in split_selection(selection) for index in resolve(item)]
    if len(set(chosen)) < len(chosen):
        raise DataError(f"{selection!r} names a column of {source} twice. Name each one once.")
    return chosen
