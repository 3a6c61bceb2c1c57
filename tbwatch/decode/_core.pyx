# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled decoder. `tbwatch.decode.Decoder` describes its functions."""

cimport cython
from cpython cimport array
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy

import array

from tbwatch.decode.result import Decoded
from tbwatch.model import NUMBER_COLUMNS

cdef extern from "crc32c.h" nogil:
    void crc32c_init()
    uint32_t crc32c(const uint8_t*, size_t)
    uint32_t crc32c_masked(const uint8_t*, size_t)
    uint32_t load_le32(const uint8_t*)
    uint64_t load_le64(const uint8_t*)

include "wire.pxi"

NAME = "compiled"

crc32c_init()

cdef enum:
    HEADER_SIZE = 12
    FRAME_SIZE = 16
    # Taking the GIL back can cost milliseconds, more than a short read takes to decode.
    RELEASE_GIL_FROM = 16384

cdef enum Pause:
    FINISHED
    NEEDS_ROOM
    NEEDS_REFERENCE
    HAS_HPARAMS

cdef struct Tag:
    Span name  # `at` is NULL in a free slot.
    Tag* follower  # The tag that came next last time.
    uint32_t hash
    int32_t index  # In the result's tags; -1 until it has a point.
    bint declared
    bint newly_declared
    bint left_out


cdef inline Span span_of(bytes data):
    cdef const uint8_t* start = data
    return Span(start, start + len(data))


@cython.final
cdef class Decoding:
    """One call of `decode`: the place in the bytes, the columns so far, and a hash table of tags."""

    cdef Span rest
    cdef int64_t offset
    cdef uint64_t max_record
    cdef Event event

    cdef dict columns
    cdef size_t count, capacity
    cdef int32_t* tag_index
    cdef int64_t* step
    cdef double* wall_time
    cdef double* value
    cdef int64_t* byte_offset
    cdef uint32_t* ordinal
    cdef uint32_t* crc

    cdef Tag* slots
    cdef Tag* last_tag
    cdef size_t slot_count, slots_used
    cdef int32_t tags_with_points
    cdef dict encoded_tags  # Keeps alive the names that do not point into the data.
    cdef list invalid, hparams

    def __cinit__(self):
        self.event.values = <Value*>malloc(MAX_VALUES * sizeof(Value))
        if self.event.values == NULL:
            raise MemoryError
        self.columns = {name: array.array(code) for name, code in {"tag_index": "i", **NUMBER_COLUMNS}.items()}
        self.encoded_tags = {}
        self.invalid, self.hparams = [], []

    def __dealloc__(self):
        free(self.event.values)
        free(self.slots)

    cdef void* resize_column(self, str name, size_t size) except? NULL:
        cdef array.array column = self.columns[name]
        array.resize(column, size)
        return column.data.as_voidptr

    cdef int resize_columns(self, size_t size) except -1:
        self.tag_index = <int32_t*>self.resize_column("tag_index", size)
        self.step = <int64_t*>self.resize_column("step", size)
        self.wall_time = <double*>self.resize_column("wall_time", size)
        self.value = <double*>self.resize_column("value", size)
        self.byte_offset = <int64_t*>self.resize_column("byte_offset", size)
        self.ordinal = <uint32_t*>self.resize_column("ordinal", size)
        self.crc = <uint32_t*>self.resize_column("crc", size)
        self.capacity = size

    cdef int resize_table(self, size_t size) except -1:
        cdef Tag* old = self.slots
        cdef size_t old_count = self.slot_count
        cdef Tag* new = <Tag*>calloc(size, sizeof(Tag))
        if new == NULL:
            raise MemoryError
        self.slots, self.slot_count, self.last_tag = new, size, NULL
        for slot in range(old_count):
            if old[slot].name.at != NULL:
                old[slot].follower = NULL
                self.slot_for(old[slot].name, old[slot].hash)[0] = old[slot]
        free(old)

    cdef inline bint has_room(self, size_t values) noexcept nogil:
        return self.count + values <= self.capacity and 2 * (self.slots_used + values) < self.slot_count

    cdef int make_room(self, size_t values) except -1:
        if self.count + values > self.capacity:
            self.resize_columns(max(self.count + values, 2 * self.capacity))
        while 2 * (self.slots_used + values) >= self.slot_count:
            self.resize_table(4 * self.slot_count or 64)

    cdef inline Tag* slot_for(self, Span name, uint32_t hash) noexcept nogil:
        cdef size_t slot = hash
        cdef Tag* tag
        while True:
            tag = &self.slots[slot & (self.slot_count - 1)]
            if tag.name.at == NULL or (tag.hash == hash and equal(tag.name, name)):
                return tag
            slot += 1

    cdef inline Tag* find_tag(self, Span name) noexcept nogil:
        # Trainers log the same tags in the same order at every step, so guess before hashing.
        cdef Tag* tag = self.last_tag.follower if self.last_tag != NULL else NULL
        cdef uint32_t hash
        if tag == NULL or not equal(tag.name, name):
            hash = crc32c(name.at, length(name))
            tag = self.slot_for(name, hash)
            if tag.name.at == NULL:
                tag.name, tag.hash, tag.index = name, hash, -1
                self.slots_used += 1
            if self.last_tag != NULL:
                self.last_tag.follower = tag
        self.last_tag = tag
        return tag

    cdef Span encode(self, str tag) except *:
        return span_of(self.encoded_tags.setdefault(tag, tag.encode()))

    cdef inline void add(self, Value* value, uint32_t ordinal, uint32_t crc) noexcept nogil:
        if not (value.has_number or value.declares):
            return
        cdef Tag* tag = self.find_tag(value.tag)
        if value.declares and not tag.declared:
            tag.declared = tag.newly_declared = True
        if not value.has_number:
            return
        if value.needs_declaration and not tag.declared:
            tag.left_out = True
            return
        if tag.index < 0:
            tag.index = self.tags_with_points
            self.tags_with_points += 1
        cdef size_t row = self.count
        self.tag_index[row] = tag.index
        self.step[row] = self.event.step
        self.wall_time[row] = self.event.wall_time
        self.value[row] = value.number
        self.byte_offset[row] = self.offset
        self.ordinal[row] = ordinal
        self.crc[row] = crc
        self.count = row + 1

    cdef inline void pass_record(self, uint64_t size) noexcept nogil:
        self.rest.at += FRAME_SIZE + size
        self.offset += FRAME_SIZE + size

    cdef Pause run(self) noexcept nogil:
        """Decode until the records end or one needs Python. That one is left in `rest`."""
        cdef uint64_t size
        cdef uint32_t crc
        cdef Span payload
        cdef int ordinal
        while length(self.rest) >= FRAME_SIZE:
            size = load_le64(self.rest.at)
            if size > self.max_record or size > length(self.rest) - FRAME_SIZE:
                break
            payload = Span(self.rest.at + HEADER_SIZE, self.rest.at + HEADER_SIZE + size)
            crc = load_le32(payload.end)
            if not has_valid_header(self.rest.at) or crc32c_masked(payload.at, size) != crc:
                break
            if not parse_event(payload, &self.event):
                return NEEDS_REFERENCE
            if not self.has_room(self.event.count):
                return NEEDS_ROOM
            for ordinal in range(self.event.count):
                self.add(&self.event.values[ordinal], ordinal, crc)
            if self.event.has_hparams:
                return HAS_HPARAMS
            self.pass_record(size)
        return FINISHED

    cdef int keep_hparams(self) except -1:
        cdef uint64_t size = load_le64(self.rest.at)
        self.hparams.append((self.rest.at + HEADER_SIZE)[:size])
        self.pass_record(size)

    cdef int ask_reference(self) except -1:
        from tbwatch.decode import events  # Loads protobuf, which most logs never need.

        cdef uint64_t size = load_le64(self.rest.at)
        cdef const uint8_t* payload = self.rest.at + HEADER_SIZE
        cdef Value value
        event = events.parse_event(payload[:size])
        if event is None:
            self.invalid.append((self.offset, FRAME_SIZE + size))
        else:
            self.event.step, self.event.wall_time, values = event
            self.make_room(len(values))
            for ordinal, (tag, number, declares, needs_declaration, _) in enumerate(values):
                value = Value(self.encode(tag), 0, number is not None, declares, needs_declaration, False)
                if value.has_number:
                    value.number = number
                self.add(&value, ordinal, load_le32(payload + size))
            if events.has_hparams(values):
                return self.keep_hparams()
        self.pass_record(size)

    cdef result(self):
        cdef Tag* tag
        tags = [None] * self.tags_with_points
        declared, undeclared = set(), set()
        for slot in range(self.slot_count):
            tag = &self.slots[slot]
            if tag.name.at == NULL or not (tag.index >= 0 or tag.newly_declared or tag.left_out):
                continue
            name = (<const char*>tag.name.at)[:length(tag.name)].decode("utf-8")
            if tag.index >= 0:
                tags[tag.index] = name
            if tag.newly_declared:
                declared.add(name)
            if tag.left_out:
                undeclared.add(name)
        self.resize_columns(self.count)
        return Decoded(self.offset, tags, self.columns, declared, undeclared, self.invalid, self.hparams)


cdef inline bint has_valid_header(const uint8_t* at) noexcept nogil:
    return crc32c_masked(at, 8) == load_le32(at + 8)


def masked_crc(bytes data not None):
    return crc32c_masked(data, len(data))


def find_header(bytes data not None, size_t start):
    cdef Span span = span_of(data)
    cdef size_t size = length(span)
    with nogil:
        while start + HEADER_SIZE <= size:
            if load_le32(span.at + start + 4) == 0 and has_valid_header(span.at + start):
                break
            start += 1
    if start + HEADER_SIZE > size:
        return -1
    return start


def decode(bytes data not None, size_t start, int64_t base, uint64_t max_record, declared):
    cdef Decoding decoding = Decoding()
    cdef Pause pause
    decoding.rest = span_of(data)
    decoding.rest.at += min(start, length(decoding.rest))
    decoding.offset = base + start
    decoding.max_record = max_record
    decoding.resize_columns(length(decoding.rest) // 40 + 1)  # A scalar's record is seldom smaller.
    decoding.make_room(len(declared))
    for tag in declared:
        decoding.find_tag(decoding.encode(tag)).declared = True
    while True:
        if length(decoding.rest) >= RELEASE_GIL_FROM:
            with nogil:
                pause = decoding.run()
        else:
            pause = decoding.run()
        if pause == FINISHED:
            return decoding.result()
        if pause == NEEDS_ROOM:
            decoding.make_room(decoding.event.count)
        elif pause == HAS_HPARAMS:
            decoding.keep_hparams()
        else:
            decoding.ask_reference()
