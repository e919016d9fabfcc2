"""Damages kernel files as slips of the hand and cut-off downloads do."""

import random
import re

_PIECES = [
    *"()[]{}:,.=@#\\'\"\t\n\f;*-~$?`\0é\u00d7",
    *("'''", '"""', "    ", "\\\n", "**", "//", "->", ":=", "+=", "==", "...", "0x", "1e", "1_", "09", "f'{", "b'"),
    *(" if ", " else ", " not ", " in ", " is ", " for ", " or ", " lambda ", "def ", "class ", "return ", "import "),
    *("None", "True", "()", "[0]", "[:]", ".x", "-1", "0", "1e999", "2**64", "99999999999999999999", "wp.", "tp."),
]


def mutate(text: str, rng: random.Random) -> str:
    for _ in range(rng.choice((1, 1, 2, 3))):
        text = rng.choice((_truncate, _edit_characters, _edit_words, _edit_words, _edit_words, _edit_lines))(text, rng)
    return text


def _truncate(text: str, rng: random.Random) -> str:
    return text[: rng.randint(len(text) // 3, len(text))]


def _edit_characters(text: str, rng: random.Random) -> str:
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(("", rng.choice(_PIECES))) + text[at + rng.choice((0, 1, 2)) :]


def _edit_words(text: str, rng: random.Random) -> str:
    """Swapping a word for another of the file's often leaves valid Python, which then reaches the checker."""
    words = list(re.finditer(r"\w+|[^\w\s]", text))
    if not words:
        return text
    word = rng.choice(words)
    alike = [other[0] for other in words if other[0].isidentifier() == word[0].isidentifier()]
    new = rng.choice((rng.choice(alike), rng.choice(alike), rng.choice(_PIECES), word[0] + rng.choice(_PIECES), ""))
    return text[: word.start()] + new + text[word.end() :]


def _edit_lines(text: str, rng: random.Random) -> str:
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    line = lines[at]
    lines[at : at + 1] = rng.choice(([], [line, line], ["    " + line], [line[2:]], [line[4:]], [rng.choice(lines)]))
    return "\n".join(lines)
