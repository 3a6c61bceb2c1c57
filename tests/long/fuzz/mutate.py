"""Alters bytes, and protobuf messages field by field so that the lengths around a change stay right."""

_BYTES = b"\x00\x01\x08\x09\x0a\x10\x12\x15\x1a\x22\x2a\x32\x42\x4a\x7f\x80\xbf\xc0\xe0\xed\xf0\xf4\xff"
_NUMBERS = (0, 1, 2, 7, 127, 128, 2**31, 2**32, 2**32 + 1, 2**32 + 2, 2**63, 2**64 - 1, 2**64, 2**70)
_TEXTS = (
    b"", b"loss", b"scalars", b"hparams", "é损😀".encode(), b"\xed\xa0\x80", b"\xc0\x80", b"\xf4\x90\x80\x80",
)  # fmt: skip
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def altered_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        if at < len(data) and rng.random() < 0.3:
            data[at] ^= 1 << rng.randrange(8)
        else:
            new = [b"", rng.randbytes(1), bytes([rng.choice(_BYTES)]), data[at - 6 : at], bytes(13)]
            data[at : at + rng.choice([0, 1, 1, 1, 2, 13, len(data)])] = rng.choice(new)
    return bytes(data)


def altered_message(message, donor, rng):
    """`donor` is another message of the same kind, whose fields may be grafted on."""
    fields, grafts = _split(message), _split(donor)
    if not fields or rng.random() < 0.08:
        return rng.choice([altered_bytes(message, rng)] * 3 + [rng.choice(_TEXTS), message + donor])
    at = rng.choices(range(len(fields)), [5 if key & 7 == _SIZED else 1 for key, _ in fields])[0]
    key, content = fields[at]
    if key & 7 == _SIZED and rng.random() < 0.7:
        fields[at] = key, altered_message(content, dict(grafts).get(key, content), rng)
    elif (choice := rng.randrange(5)) == 0:
        del fields[at]
    elif choice == 1:
        rng.shuffle(fields)
    elif choice == 2:
        fields[at] = key, _random_content(key, rng)
    elif choice == 3:
        fields.insert(rng.randint(0, len(fields)), rng.choice(fields + grafts))
    else:
        key = rng.randrange(20) << 3 | rng.choice([0, 0, 1, 2, 2, 2, 3, 4, 5])
        fields.insert(rng.randint(0, len(fields)), (key, _random_content(key, rng)))
    return b"".join(_joined(key, content, rng) for key, content in fields)


def _random_content(key, rng):
    if key & 7 == _VARINT:
        return _varint(rng.choice([rng.choice(_NUMBERS), rng.randrange(25), rng.getrandbits(64)]), rng)
    if key & 7 == _SIZED:
        return rng.choice([rng.choice(_TEXTS), rng.randbytes(rng.choice([1, 2, 4, 8, 16]))])
    return rng.randbytes(_FIXED_SIZES.get(key & 7, 0))


def _joined(key, content, rng):
    return _varint(key, rng) + (_varint(len(content), rng) if key & 7 == _SIZED else b"") + content


def _varint(number, rng):
    """Now and then longer than it need be."""
    digits = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    if rng.random() < 0.01:
        digits += [0] * rng.randint(1, 10)
    return bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])


def _split(message):
    """Each field's key and content; none if these bytes are no message."""
    fields, at = [], 0
    try:
        while at < len(message):
            key, start = _read_varint(message, at)
            if key & 7 == _VARINT:
                at = _read_varint(message, start)[1]
            elif key & 7 == _SIZED:
                size, start = _read_varint(message, start)
                at = start + size
            else:
                at = start + _FIXED_SIZES[key & 7]
            fields.append((key, message[start:at]))
    except LookupError:
        return []
    return fields if at == len(message) else []


def _read_varint(data, at):
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1
