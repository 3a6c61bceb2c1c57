# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled decoder. `tbwatch.events.decode.Decoder` describes its functions."""

cimport cython
from cpython cimport array
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, strlen

import array

from tbwatch.events.decode.result import Decoded
from tbwatch.model import NUMBER_COLUMNS

cdef extern from "crc32c.h" nogil:
    void crc32c_init()
    uint32_t crc32c(const uint8_t*, size_t)
    uint32_t crc32c_masked(const uint8_t*, size_t)
    bint record_is_valid(const uint8_t*, size_t)
    uint32_t load_le32(const uint8_t*)
    uint64_t load_le64(const uint8_t*)

include "wire.pxi"
include "shape.pxi"

NAME = "compiled"

cdef list EMPTY_COLUMNS = [(name, array.array(code)) for name, code in {"tag_index": "i", **NUMBER_COLUMNS}.items()]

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
    OUT_OF_MEMORY

cdef struct Tag:
    Span name  # `at` is NULL in a free slot.
    Tag* follower  # The tag that came next last time.
    Shape shape
    uint32_t hash
    int32_t index  # In the result's tags; -1 until it has a point.
    bint is_looked_up
    bint declared
    bint newly_declared
    bint left_out

cdef struct Columns:
    int32_t* tag_index
    int64_t* step
    double* wall_time
    double* value
    int64_t* byte_offset
    uint32_t* ordinal
    uint32_t* crc


cdef inline void put_point(
    Columns* into, size_t row, int32_t tag, Event* event, double value, int64_t offset, uint32_t ordinal, uint32_t crc
) noexcept nogil:
    into.tag_index[row], into.step[row], into.wall_time[row], into.value[row] = tag, event.step, event.wall_time, value
    into.byte_offset[row], into.ordinal[row], into.crc[row] = offset, ordinal, crc


cdef inline uint64_t weight(int64_t offset, uint32_t crc) noexcept nogil:
    return (2 * <uint64_t>offset + 1) * crc


cdef inline bint find_payload(Span rest, uint64_t max_record, Span* payload) noexcept nogil:
    """False unless `rest` starts with a whole and valid record."""
    if length(rest) < FRAME_SIZE:
        return False
    cdef uint64_t size = load_le64(rest.at)
    if size > max_record or size > length(rest) - FRAME_SIZE:
        return False
    payload.at, payload.end = rest.at + HEADER_SIZE, rest.at + HEADER_SIZE + size
    return record_is_valid(rest.at, size)


cdef inline Span span_of(bytes data):
    cdef const uint8_t* start = data
    return Span(start, start + len(data))


cdef inline str text_of(Span name):
    return (<const char*>name.at)[:length(name)].decode("utf-8")


@cython.final
cdef class Decoding:
    """One call of `decode`: the place in the bytes, the columns so far, and a hash table of tags."""

    cdef Span rest
    cdef int64_t offset
    cdef uint64_t max_record, digest
    cdef Event event
    cdef object declared
    cdef bint looks_up  # In `declared`, which takes the GIL. Else all of it is in the table.

    cdef dict columns
    cdef size_t count, capacity
    cdef Columns into

    cdef Tag* slots
    cdef Tag* last_tag
    cdef size_t slot_count, slots_used
    cdef int32_t tags_with_points
    cdef dict encoded_tags  # Keeps alive the names that do not point into the data.
    cdef list invalid

    cdef Span* hparams  # No list, since a config may come at every step, and would take the GIL each time.
    cdef size_t hparams_count, hparams_capacity

    def __cinit__(self):
        self.event.values = <Value*>malloc(MAX_VALUES * sizeof(Value))
        if self.event.values == NULL:
            raise MemoryError
        self.columns = {name: array.clone(empty, 0, False) for name, empty in EMPTY_COLUMNS}
        self.encoded_tags = {}
        self.invalid = []

    def __dealloc__(self):
        free(self.event.values)
        free(self.slots)
        free(self.hparams)

    cdef void* resize_column(self, str name, size_t size) except? NULL:
        cdef array.array column = self.columns[name]
        array.resize(column, size)
        return column.data.as_voidptr

    cdef int resize_columns(self, size_t size) except -1:
        self.into.tag_index = <int32_t*>self.resize_column("tag_index", size)
        self.into.step = <int64_t*>self.resize_column("step", size)
        self.into.wall_time = <double*>self.resize_column("wall_time", size)
        self.into.value = <double*>self.resize_column("value", size)
        self.into.byte_offset = <int64_t*>self.resize_column("byte_offset", size)
        self.into.ordinal = <uint32_t*>self.resize_column("ordinal", size)
        self.into.crc = <uint32_t*>self.resize_column("crc", size)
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
        if self.looks_up and (value.declares or value.needs_declaration) and not tag.is_looked_up:
            with gil:
                tag.is_looked_up, tag.declared = True, text_of(tag.name) in self.declared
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
        put_point(&self.into, self.count, tag.index, &self.event, value.number, self.offset, ordinal, crc)
        self.count += 1

    cdef void add_expected(self) noexcept nogil:
        """Take records for as long as each has the shape of the tag that came next last time."""
        # In locals, since the compiler must assume that a store into a column changes any field.
        cdef Span rest = self.rest
        cdef Columns columns = self.into
        cdef Tag* tag = self.last_tag
        cdef size_t row = self.count, capacity = self.capacity
        cdef int64_t offset = self.offset
        cdef uint64_t max_record = self.max_record, digest = self.digest
        cdef Span payload
        cdef Event event
        cdef double number
        while tag != NULL and tag.follower != NULL and row < capacity and find_payload(rest, max_record, &payload):
            if not has_shape(payload, &tag.follower.shape, &event, &number):
                break
            tag = tag.follower
            put_point(&columns, row, tag.index, &event, number, offset, 0, load_le32(payload.end))
            digest += weight(offset, load_le32(payload.end))
            row, offset, rest.at = row + 1, offset + FRAME_SIZE + length(payload), payload.end + 4
        self.rest, self.last_tag, self.count, self.offset, self.digest = rest, tag, row, offset, digest

    cdef inline void pass_record(self, uint64_t size) noexcept nogil:
        self.digest += weight(self.offset, load_le32(self.rest.at + HEADER_SIZE + size))
        self.rest.at += FRAME_SIZE + size
        self.offset += FRAME_SIZE + size

    cdef Pause run(self) noexcept nogil:
        """Decode until the records end or one needs Python. That one is left in `rest`."""
        cdef Span payload
        cdef int ordinal
        cdef size_t count_before
        while True:
            if self.event.count == 1:
                self.add_expected()
            if not find_payload(self.rest, self.max_record, &payload):
                return FINISHED
            if not parse_event(payload, &self.event):
                return NEEDS_REFERENCE
            if not self.has_room(self.event.count):
                return NEEDS_ROOM
            if self.event.has_hparams and not self.keep_hparams(payload):
                return OUT_OF_MEMORY
            count_before = self.count
            for ordinal in range(self.event.count):
                self.add(&self.event.values[ordinal], ordinal, load_le32(payload.end))
            if self.event.count == 1 and self.count > count_before and not self.event.has_hparams:
                learn_shape(&self.last_tag.shape, payload, self.event.values[0].number_bytes)
            self.pass_record(length(payload))

    cdef bint keep_hparams(self, Span payload) noexcept nogil:
        cdef Span* larger
        if self.hparams_count == self.hparams_capacity:
            larger = <Span*>realloc(self.hparams, (2 * self.hparams_capacity + 8) * sizeof(Span))
            if larger == NULL:
                return False
            self.hparams, self.hparams_capacity = larger, 2 * self.hparams_capacity + 8
        self.hparams[self.hparams_count] = payload
        self.hparams_count += 1
        return True

    cdef int ask_reference(self) except -1:
        from tbwatch.events.decode import events  # Loads protobuf, which most logs never need.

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
                value.tag, value.declares, value.needs_declaration = self.encode(tag), declares, needs_declaration
                value.has_number, value.number = number is not None, 0 if number is None else number
                self.add(&value, ordinal, load_le32(payload + size))
            if events.has_hparams(values) and not self.keep_hparams(Span(payload, payload + size)):
                raise MemoryError
        self.pass_record(size)

    cdef result(self):
        cdef Tag* tag
        tags = [None] * self.tags_with_points
        declared, undeclared = set(), set()
        for slot in range(self.slot_count):
            tag = &self.slots[slot]
            if tag.name.at == NULL or not (tag.index >= 0 or tag.newly_declared or tag.left_out):
                continue
            name = text_of(tag.name)
            if tag.index >= 0:
                tags[tag.index] = name
            if tag.newly_declared:
                declared.add(name)
            if tag.left_out:
                undeclared.add(name)
        self.resize_columns(self.count)
        hparams = [self.hparams[index].at[:length(self.hparams[index])] for index in range(self.hparams_count)]
        return Decoded(self.offset, tags, self.columns, declared, undeclared, self.invalid, hparams, self.digest)


cdef inline bint has_valid_header(const uint8_t* at) noexcept nogil:
    return crc32c_masked(at, 8) == load_le32(at + 8)


def masked_crc(bytes data not None):
    return crc32c_masked(data, len(data))


def find_header(bytes data not None, size_t start):
    cdef Span span = span_of(data)
    cdef size_t size = length(span)
    start = min(start, size)  # Else the sums below could wrap.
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
    # A short read meets few of the declared tags, and holds the GIL anyway.
    decoding.declared, decoding.looks_up = declared, length(decoding.rest) < RELEASE_GIL_FROM
    if not decoding.looks_up:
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
        elif pause == NEEDS_REFERENCE:
            decoding.ask_reference()
        else:
            raise MemoryError
