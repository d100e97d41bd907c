"""Bytes to text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import charset_normalizer

from event_log.readers.table import Reading
from shortlist.errors import ShortlistError

# What spreadsheets and databases save in. Rarer code pages would only win by chance.
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
SAMPLE_BYTES = 1 << 18
ENCODING_MEND = "pass its encoding, such as --encoding cp1252, or save it as UTF-8"


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    @classmethod
    def of(cls, path: Path, reading: Reading) -> "TextFile":
        encoding = reading.options.encoding or _encoding_of(path, reading.name)
        try:
            "".encode(encoding)
        except LookupError:
            raise ShortlistError(
                f"--encoding {encoding} is unknown: try utf-8 or cp1252."
            ) from None
        encoding = codecs.lookup(encoding).name
        return cls(path, reading.name, "utf-8-sig" if encoding == "utf-8" else encoding)

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding, newline=newline) as text:
                yield text
        except UnicodeError:
            encoding = self.encoding.removesuffix("-sig")
            raise ShortlistError(f"{self.name} is not all {encoding}: {ENCODING_MEND}.") from None

    def notes(self) -> list[str]:
        if self.encoding.startswith("utf"):
            return []
        return [f"read as {self.encoding}; if letters look wrong, undo and pass --encoding"]


def _encoding_of(path: Path, name: str) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: b"".join(file.readlines(SAMPLE_BYTES)), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    sample += b"\0" * (sample.startswith(codecs.BOM_UTF16_LE) and len(sample) % 2)  # Cut at LF.
    match = charset_normalizer.from_bytes(sample, cp_isolation=USUAL_ENCODINGS, threshold=1).best()
    if match is None:
        raise ShortlistError(f"{name} is not text in a usual encoding: {ENCODING_MEND}.")
    return match.encoding
