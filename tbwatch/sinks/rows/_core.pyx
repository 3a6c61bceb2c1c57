# cython: language_level=3, auto_pickle=False
"""The compiled form of `reference.spell`."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from "numbers.h" nogil:
    enum: NUMBER_ROOM
    void numbers_init()
    char* put_unsigned(char*, uint64_t)
    char* put_integer(char*, int64_t)
    char* put_double(char*, double)

numbers_init()

cdef enum:
    NUMBERS = 6
    LONGEST_NUMBER = 24
    BLOCK = 32  # A copy of a fixed size takes an instruction or two, and one of any size takes a call.

cdef struct Text:
    const char* start  # Followed by BLOCK spare bytes.
    size_t size


cdef inline char* put_text(char* out, Text text) noexcept:
    cdef size_t done = 0
    while done < text.size:
        memcpy(out + done, text.start + done, BLOCK)
        done += BLOCK
    return out + text.size


cdef char* put_unusual(char* out, double number, dict nonfinite) except NULL:
    cdef bytes text = nonfinite.get(repr(number), repr(number)).encode()
    memcpy(out, <const char*>text, len(text))
    return out + len(text)


cdef inline char* put_float(char* out, double number, dict nonfinite) except NULL:
    cdef char* end = put_double(out, number)
    return end if end != NULL else put_unusual(out, number, nonfinite)


def spell(batch, starts, joints, dict nonfinite not None):
    cdef const int32_t[::1] tag_index = batch.tag_index
    cdef const int64_t[::1] step = batch.step, byte_offset = batch.byte_offset
    cdef const double[::1] wall_time = batch.wall_time, value = batch.value
    cdef const uint32_t[::1] ordinal = batch.ordinal, crc = batch.crc
    cdef list padded = [text + bytes(BLOCK) for text in (*joints, *starts)]
    cdef Text* texts = <Text*>PyMem_Malloc(len(padded) * sizeof(Text))
    cdef Py_ssize_t row, rows = len(tag_index), tags = len(starts)
    cdef size_t room = rows * (sum(map(len, joints)) + NUMBERS * LONGEST_NUMBER) + NUMBER_ROOM + BLOCK
    cdef bytearray spelt
    cdef char* out
    if texts == NULL:
        raise MemoryError
    try:
        if len(joints) != NUMBERS or max(map(len, nonfinite.values())) > LONGEST_NUMBER:
            raise ValueError("A row has six joints, and short names for its numbers.")
        for row, text in enumerate(padded):
            texts[row] = Text(text, len(text) - BLOCK)
        for row in range(rows):
            if not 0 <= tag_index[row] < tags:
                raise IndexError("A point has no tag.")
            room += texts[NUMBERS + tag_index[row]].size
        spelt = PyByteArray_FromStringAndSize(NULL, room)
        out = spelt
        for row in range(rows):
            out = put_text(out, texts[NUMBERS + tag_index[row]])
            out = put_text(put_integer(out, step[row]), texts[0])
            out = put_text(put_float(out, wall_time[row], nonfinite), texts[1])
            out = put_text(put_float(out, value[row], nonfinite), texts[2])
            out = put_text(put_integer(out, byte_offset[row]), texts[3])
            out = put_text(put_unsigned(out, ordinal[row]), texts[4])
            out = put_text(put_unsigned(out, crc[row]), texts[5])
        return memoryview(spelt)[: out - <char*>spelt]
    finally:
        PyMem_Free(texts)
