"""Makes a call of a decoder or a speller, and gives its result in a form that compares exactly."""

from array import array
from types import SimpleNamespace

from tbwatch.model import NUMBER_COLUMNS


def outcome(decoder, speller, function, arguments):
    if function == "spell":
        columns, *texts = arguments
        layout = zip({"tag_index": "i", **NUMBER_COLUMNS}.items(), columns, strict=True)
        batch = SimpleNamespace(**{name: array(code, column) for (name, code), column in layout})
        return bytes(speller.spell(batch, *texts))
    result = getattr(decoder, function)(*arguments)
    if function != "decode":
        return result
    # As bytes, NaN equals NaN, and -0.0 differs from 0.0.
    return result._replace(columns={name: (c.typecode, c.tobytes()) for name, c in result.columns.items()})
