"""How an entrypoint gets through `ray job submit`.

Three programs read it on the way: the submitter's bash; Ray's command line, which joins its words again
(with `shlex.join`, or in older releases with `list2cmdline`, whose double quotes protect little); and the
`/bin/sh` that Ray starts on the cluster.
"""

import re
import shlex

_OPERATORS = ";&|<>()\n"
_CLOSERS = {"$(": ")", "${": "}", "`": "`", '"': '"'}
_TOKEN = re.compile(r"\\.|\$[({']|.", re.DOTALL)
_RAW = {"'": re.compile(r"[^']*'"), "$'": re.compile(r"(?:[^'\\]|\\.)*+'", re.DOTALL)}
_LIVE_IN_DOUBLE_QUOTES = re.compile(r"[$`\\]")


def word(text: str) -> str:
    """Quote text so that it reaches a command unchanged.

    Before bash sees the script, the kubelet expands `$(NAME)` and halves `$$`. Closing and reopening
    the quotes after each `$` leaves it nothing to match.
    """
    return shlex.quote(text).replace("$", "$''")


def entrypoint_words(entrypoint: str) -> str:
    """A simple command stays shell text: users rely on the submitter reading its quotes and variables."""
    if is_simple(entrypoint.strip()):
        return entrypoint.strip()
    if not _LIVE_IN_DOUBLE_QUOTES.search(entrypoint):
        # `list2cmdline` quotes only a word with a blank in it.
        return f"/bin/sh -c {word(' ' + entrypoint)}"
    # Octal escapes mean nothing in double quotes, and nor does a `$` that a single quote follows.
    escaped = re.sub(r"""[$`\\"']""", lambda found: f"\\0{ord(found[0]):03o}", entrypoint)
    escaped += " " * escaped.endswith("\n")  # or `$(...)` would drop the newline
    decoder = f'eval "$(printf %b "{escaped}")"'
    return f"/bin/sh -c {word('eval ' + word(decoder))}"


def is_simple(text: str) -> bool:
    """Whether a shell reads it as the words of one command: all quotes closed, and no bare operator."""
    closers: list[str] = []
    position, starts_word = 0, True
    while found := _TOKEN.match(text, position):
        token, position = found[0], found.end()
        inside = closers[-1] if closers else ""
        if token == inside:
            closers.pop()
        elif token in _CLOSERS:
            closers.append(_CLOSERS[token])
        elif token == "(" and inside == ")":
            closers.append(")")
        elif token in _RAW and inside != '"':
            if not (rest := _RAW[token].match(text, position)):
                return False
            position = rest.end()
        elif token == "\\" or (not inside and token in _OPERATORS):
            return False
        elif token == "#" and starts_word and not inside:
            return "\n" not in text[position:]
        starts_word = token in " \t" or (starts_word and token == "\\\n")
    return not closers
