# Nearly every event is a wall time, a step and one scalar's summary, which differs from that tag's last
# summary in the bytes of its number alone. Comparing the two is several times cheaper than parsing.

cdef struct Shape:
    Span before  # The summary up to its number. Empty while no shape is known.
    Span after


cdef inline bint take_time_and_step(Span* rest, Event* event) noexcept nogil:
    cdef uint64_t step = 0
    if length(rest[0]) < 10 or rest.at[0] != 0x09:
        return False
    event.wall_time = load_double(rest.at + 1)
    rest.at += 9
    if rest.at[0] == 0x10:
        rest.at += 1
        if not take_varint(rest, &step):
            return False
    event.step = <int64_t>step
    return True


cdef inline void learn_shape(Shape* shape, Span payload, Span number) noexcept nogil:
    """From an event that was parsed as one scalar."""
    cdef Event event
    cdef Span rest, summary
    if take_time_and_step(&payload, &event) and length(payload) and payload.at[0] == 0x2A:
        rest = Span(payload.at + 1, payload.end)
        if take_bytes(&rest, &summary) and not length(rest):
            shape.before, shape.after = Span(payload.at, number.at), Span(number.end, payload.end)


cdef inline bint has_shape(Span rest, Shape* shape, Event* event, double* number) noexcept nogil:
    cdef size_t before = length(shape.before), after = length(shape.after)
    if not (before and take_time_and_step(&rest, event)):
        return False
    if length(rest) != <size_t>(shape.after.end - shape.before.at):
        return False
    number[0] = load_number(rest.at + before, shape.after.at - shape.before.end)
    return equal(Span(rest.at, rest.at + before), shape.before) and (
        not after or equal(Span(rest.end - after, rest.end), shape.after)
    )
