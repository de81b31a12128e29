"""What people type from habit, as in the course, Octave, NumPy or LaTeX -> the line that was meant."""

import re

from nnspec.language.grammar import first_words
from nnspec.language.statements import STATEMENTS
from nnspec.language.syntax import Broken, Syntax
from nnspec.language.tokens import Fault, Token, plain_spelling, shown
from nnspec.maths.activations import ACTIVATIONS

_LONGEST = 20_000  # characters of a statement that are looked at
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_IS = r"(?:\s*[:=]\s*|\s+)"
_THETA = re.compile(
    r"(?:\$+|\\\[)?\s*\\?(?:theta|θ|w|weights)(?:[\s_^{(]*(\d+)[)}]*)?\s*[:=]\s*(.+)", re.S | re.I
)
_SIZE = re.compile(
    rf"(in|input|hidden|output|out)s?(?:[ _]?(?:layer|size|unit|node)s?)*{_IS}(\d+)\s*(\w*)", re.I
)
_OTHER_NAMES = {
    **dict.fromkeys(("alpha", "α", "lr", "learning_rate", "learning rate"), "rate"),
    **dict.fromkeys(("epoch", "iterations", "num_iters", "max_iter", "maxiter"), "epochs"),
    "batch_size": "batch",
}
_Rows = list[list[str]]


def habit_fault(broken: Broken, syntax: Syntax) -> Fault | None:
    written = _written(broken, syntax)
    place = Token("", syntax.text[broken.start : broken.end].partition("#")[0].rstrip(), broken.start)
    for habit in (_matrix, _size, _sizes, _activation, _setting):
        if found := habit(written, syntax):
            cause, line, is_whole = found
            if is_whole:
                return Fault(cause, place, meant=line)
            return Fault(cause, place, f"in its place, write {shown(line, 400)}")
    return None


def _written(broken: Broken, syntax: Syntax) -> str:
    text = syntax.text[broken.start : broken.end] if 0 <= broken.end <= broken.start + _LONGEST else ""
    return re.sub(r"#.*", "", plain_spelling(text)).strip()


def _line(keyword: str, syntax: Syntax) -> list[str]:
    """The words of the spec's own statement, if it has one."""
    tokens = next((each.tokens for each in syntax.statements if each.keyword.word == keyword), [])
    return [token.plain for token in tokens]


# Each habit gives the cause, the line, and whether that line can simply take the place of the statement.
_Found = tuple[str, str, bool] | None


def _matrix(written: str, syntax: Syntax) -> _Found:
    """`Theta1 = [...]`, and a matrix from LaTeX or NumPy."""
    if _THETA.fullmatch(written):
        lines = (_THETA.fullmatch(_written(each, syntax)) for each in syntax.broken)
        numbered = sorted((int(line[1][:9]) if line[1] else 0, line[2]) for line in lines if line)
        thetas = [_rows(body) for _, body in numbered]
        if not all(thetas):
            return None
        line = "weights " + " | ".join(map(_spelled, thetas))
        if not (
            _line("layers", syntax)
            or any(b.tokens[:1] and b.tokens[0].word == "layers" for b in syntax.broken)
        ):
            sizes = [len(thetas[0][0]) - 1, *map(len, thetas)]
            line = f"layers {' -> '.join(map(str, sizes))}; {line}"
        return "all the Thetas go in one `weights` statement", line, len(thetas) == 1
    opening = re.match(r"(weights|gate\s+\w+\s*=|)\s*(.*(?:\\begin|\[\s*\[).*)", written, re.I | re.S)
    parts = opening[2].split("|") if opening else []
    if not opening or not all(_rows(part) or part.strip().isalpha() for part in parts):
        return None
    line = " | ".join(_spelled(_rows(part)) if _rows(part) else part.strip() for part in parts)
    return (
        "a matrix has one pair of square brackets, and `;` between rows",
        f"{opening[1] or 'weights'} {line}",
        True,
    )


def _rows(text: str) -> _Rows:
    """Empty unless the text is a matrix of numbers."""
    text = re.sub(r"\\\\|\]\s*,?\s*\[", ";", text)
    text = re.sub(
        r"\\(?:begin|end)\{\w*\}(?:\{[clr]+\})?|\\left|\\right|\\\]|\w+\.array|[][()$&,]", " ", text
    )
    rows = [row.split() for row in re.split(r"[;\r\n]", text) if row.strip()]
    return rows if all(re.fullmatch(_NUMBER, cell, re.I) for row in rows for cell in row) else []


def _spelled(rows: _Rows) -> str:
    return f"[{'; '.join(map(' '.join, rows))}]"


def _size(written: str, syntax: Syntax) -> _Found:
    """`input 2`, `hidden 3` and `output 1`, which make one line together."""
    if not _SIZE.fullmatch(written):
        return None
    sizes: dict[str, list[str]] = {"i": [], "h": [], "o": []}
    for line in filter(None, (_SIZE.fullmatch(_written(each, syntax)) for each in syntax.broken)):
        sizes[line[1][0].lower()].append(f"{line[2]} {line[3]}".strip())
    stated = " ".join(_line("layers", syntax)[1:]).split(" -> ") if _line("layers", syntax) else []
    first = sizes["i"][:1] or stated[:1] or _count("inputs", syntax)
    last = sizes["o"][:1] or stated[-1:] or _count("outputs", syntax)
    layers = " -> ".join([*first, *(sizes["h"] or stated[1:-1]), *last])
    is_whole = not stated and sum(map(len, sizes.values())) == 1
    return "all the sizes go in one `layers` statement, inputs first", f"layers {layers}", is_whole


def _count(keyword: str, syntax: Syntax) -> list[str]:
    """Beside `hidden 3`, `inputs 2` is a size and not a position."""
    words = _line(keyword, syntax)[1:]
    return words if len(words) == 1 and words[0].isdigit() else ["auto"]


def _sizes(written: str, syntax: Syntax) -> _Found:
    """`layers 2, 2, 1` and the like."""
    listed = re.fullmatch(r"layers?[\s:=\[(]+(\d+(?:[-\s,x×>]+\d+)+)[\s\])]*", written, re.I)
    if not listed or re.fullmatch(r"\d+(\s*->\s*\d+)+|.*->\s*->.*", listed[1]):
        return None
    return "sizes have `->` between them", "layers " + " -> ".join(re.findall(r"\d+", listed[1])), True


def _activation(written: str, syntax: Syntax) -> _Found:
    """`activation tanh`, or `tanh` alone."""
    named = re.fullmatch(rf"(?:activation(?:[ _]function)?{_IS})?[\"']?(\w+)[\"']?", written, re.I)
    if not named or (name := named[1].lower()) not in ACTIVATIONS:
        return None
    sizes = [word for word in _line("layers", syntax) if word.isdigit() or word.lower() == "auto"]
    sizes = sizes if len(sizes) > 1 and "try" not in _line("layers", syntax) else ["2", "4", "1"]
    for index in [-1] if name == "softmax" or len(sizes) == 2 else range(1, len(sizes) - 1):
        sizes[index] += f" {name}"
    return "a layer's activation is named after its size in `layers`", "layers " + " -> ".join(sizes), False


def _setting(written: str, syntax: Syntax) -> _Found:
    """`epochs 100`, `alpha = 0.1`, `lambda 1` or `adam` on a line of its own."""
    setting = re.fullmatch(rf"(learning rate|\w+)(?:{_IS}({_NUMBER}%?|\w+))?", written, re.I)
    if not setting:
        return None
    name, value = _OTHER_NAMES.get(setting[1].lower(), setting[1].lower()), setting[2] or ""
    if name in ("lambda", "λ", "l2") and value:
        return "the penalty is set by `regularize`", f"regularize l2 {value}", True
    if name in ("optimizer", "optimiser", "method"):
        name, value = value.lower(), ""
    is_method = name in first_words("_method") and not value
    if not (is_method or (name in STATEMENTS["train"].options and value)):
        return None
    stated = _line("train", syntax)[1:]
    words = [name, *stated] if is_method else [*stated, name, value]
    return (
        f"{shown(setting[1])} belongs in the `train` statement",
        " ".join(["train", *words]),
        not _line("train", syntax),
    )
