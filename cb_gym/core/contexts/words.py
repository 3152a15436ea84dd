"""The tokeniser, from text in any script to its words, and the hash of a word."""

import functools
import re
import unicodedata

# These scripts put no space between words, so each character stands for one.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED_LETTERS = "\u0e00-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17ff"
_SIGN = r"""[^\s.,;:'"’‘“”、。\u200b-\u200f\ufeff]"""
_ASCII_TOKEN = re.compile(rf"\w+|{_SIGN}")


def words(text: str) -> list[str]:
    """The words and signs of a text, without their case."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    unspaced, token = _patterns()
    return token.findall(unspaced.sub(r" \g<0> ", unicodedata.normalize("NFKC", text).casefold()))


def distinct_words(text: str) -> list[str]:
    """Each word once, without the signs."""
    return [word for word in dict.fromkeys(words(text)) if re.match(r"\w", word)]


@functools.lru_cache(2**16)
def bucket(name: str, width: int) -> int:
    """The same in every process and release."""
    from sklearn.utils import murmurhash3_32  # Slow to import, and few problems need it.

    return int(murmurhash3_32(name, positive=True)) % width


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """To Python, the vowel signs and accents of many scripts are no part of a word."""
    marks = "".join(x for x in map(chr, range(2**16)) if unicodedata.category(x)[0] == "M")
    unspaced = f"[{IDEOGRAPHS}{UNSPACED_LETTERS}][{marks}]*"
    return re.compile(unspaced), re.compile(rf"[\w{marks}]+|{_SIGN}")
