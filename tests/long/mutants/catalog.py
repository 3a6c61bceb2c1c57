"""The breaks, and the checks that must catch each."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    arguments: tuple  # Of `python -m`.
    verdict: str  # A pattern for the line in which it names a fault. To fail in another way is no catch.
    decoder: str = "compiled"


class Mutant(NamedTuple):
    name: str
    path: str
    old: str
    new: str
    checks: tuple

    def applied_to(self, root):
        text = (root / self.path).read_text()
        if (count := text.count(self.old)) != 1:
            raise LookupError(
                f"'{self.name}' matches {count} places in {self.path}. Update it in {__name__}."
            )
        return text.replace(self.old, self.new)


MACHINE = Check(
    "state machine",
    ("tests.deliver.test_model", "--no-shrink"),
    r"(?<=^AssertionError: )(\w+ (lacks|invented|repeats)|not reported|false alarm|\w+ in silence)",
)
PYTHON_MACHINE = MACHINE._replace(name="state machine, Python decoder", decoder="python")
FUZZ = Check("fuzz", ("tests.long.fuzz", "5", "--seed=1"), r"AddressSanitizer: [\w-]+|results of \w+ differ")
STRESS = Check("stress", ("tests.long.stress", "kill-files"), r"(?<=^FAULT: )\w+ lacks \d+ points")
TAIL = Check(
    "tests of the tail",
    ("pytest", "-q", "tests/events/test_tail.py"),
    r"(?<=^FAILED tests/events/test_tail.py::)\w+",
)

MUTANTS = (
    Mutant(
        "commit before the write",
        "tbwatch/deliver/writer.py",
        "        outlet.advance()\n",
        "        if self._parcel.is_sealed:\n"
        "            self._scheduler.stored(self._inbox, self._parcel.cursors)\n"
        "            self._save()\n"
        "        outlet.advance()\n",
        (MACHINE, STRESS),
    ),
    Mutant(
        "no payload checksum, compiled",
        "tbwatch/events/decode/crc32c.h",
        " && crc32c_mask(crc(p + 12, n)) == load_le32(p + 12 + n)",
        "",
        (MACHINE, FUZZ),
    ),
    Mutant(
        "no payload checksum, Python",
        "tbwatch/events/decode/framing.py",
        "return stored if masked_crc(data[start + HEADER_SIZE : end]) == stored else None",
        "return stored",
        (PYTHON_MACHINE, FUZZ),
    ),
    Mutant(
        "first record not compared while the anchor holds",
        "tbwatch/events/tail.py",
        "return self._start_over(head.hex()) if head else step",
        "return step",
        (TAIL,),  # The state machine's histories do not hit on this case.
    ),
    Mutant(
        "first record not compared when the anchor fails",
        "tbwatch/events/tail.py",
        "        if head and head != cursor.head:\n            return self._start_over(head.hex())\n",
        "",
        (MACHINE,),
    ),
    Mutant(
        "anchor not compared",
        "tbwatch/events/tail.py",
        "if not data.startswith(cursor.anchor):",
        "if cursor.offset > self.file.size:",
        (MACHINE,),
    ),
    Mutant(
        "one byte read past the end, with the same result",
        "tbwatch/events/decode/_core.pyx",
        "while start + HEADER_SIZE <= size:",
        "while start + HEADER_SIZE <= size + 1:",
        (FUZZ,),
    ),
)
