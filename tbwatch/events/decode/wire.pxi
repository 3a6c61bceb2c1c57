# Reads the common shapes of an Event straight from protobuf's wire format.
#
# Every `parse_` function returns True only if it is sure that protobuf would accept the bytes and read
# them the same way. False means "ask the reference path", never "invalid". A key such as 0x2A is
# the field's number (5) shifted left by three, plus its wire type (2: a length and that many bytes).

cdef enum:
    MAX_VALUES = 4096  # Per event. One with more goes to the reference path.
    DT_FLOAT = 1
    DT_DOUBLE = 2
    DT_STRING = 7

cdef struct Span:
    const uint8_t* at
    const uint8_t* end

cdef struct Value:
    Span tag
    double number
    Span number_bytes
    bint has_number
    bint declares
    bint needs_declaration
    bint has_strings
    bint has_one_element  # Set only for a tensor.
    bint is_hparams

cdef struct Event:
    int64_t step
    double wall_time
    bint has_hparams
    int count
    Value* values


cdef inline size_t length(Span span) noexcept nogil:
    return span.end - span.at


cdef inline bint equal(Span one, Span other) noexcept nogil:
    """Tags are short, so a call to memcmp would cost more than the comparison."""
    cdef size_t size = length(one), at = 0
    if size != length(other):
        return False
    if size < 8:
        while at < size and one.at[at] == other.at[at]:
            at += 1
        return at == size
    while at + 8 < size:
        if load_le64(one.at + at) != load_le64(other.at + at):
            return False
        at += 8
    return load_le64(one.end - 8) == load_le64(other.end - 8)


cdef inline float load_float(const uint8_t* at) noexcept nogil:
    cdef uint32_t bits = load_le32(at)
    cdef float number
    memcpy(&number, &bits, 4)
    return number


cdef inline double load_double(const uint8_t* at) noexcept nogil:
    cdef uint64_t bits = load_le64(at)
    cdef double number
    memcpy(&number, &bits, 8)
    return number


cdef inline double load_number(const uint8_t* at, size_t size) noexcept nogil:
    return load_float(at) if size == 4 else load_double(at)


cdef inline void set_number(Value* value, Span field) noexcept nogil:
    value.number, value.number_bytes, value.has_number = load_number(field.at, length(field)), field, True


cdef inline uint8_t take_byte(Span* rest) noexcept nogil:
    cdef uint8_t byte = rest.at[0]
    rest.at += 1
    return byte


cdef inline bint take_varint(Span* rest, uint64_t* number) noexcept nogil:
    cdef int shift = 0
    cdef uint8_t byte
    number[0] = 0
    while rest.at < rest.end:
        byte = take_byte(rest)
        if shift == 63 and byte > 1:
            return False
        number[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return True
        shift += 7
    return False


cdef inline bint take_fixed(Span* rest, uint64_t size, Span* field) noexcept nogil:
    if size > length(rest[0]):
        return False
    field.at = rest.at
    rest.at += size
    field.end = rest.at
    return True


cdef inline bint take_bytes(Span* rest, Span* field) noexcept nogil:
    cdef const uint8_t* start = rest.at
    cdef uint64_t size
    if rest.at < rest.end and rest.at[0] < 0x80:
        size = take_byte(rest)
    elif not take_varint(rest, &size) or rest.at - start > 4:
        return False
    return take_fixed(rest, size, field)


cdef inline bint take_text(Span* rest, Span* field) noexcept nogil:
    return take_bytes(rest, field) and (is_ascii(field[0]) or is_utf8(field[0]))


cdef inline bint is_ascii(Span rest) noexcept nogil:
    cdef uint64_t bits = 0
    if length(rest) < 8:
        while rest.at < rest.end:
            bits |= take_byte(&rest)
    else:
        bits = load_le64(rest.end - 8)
        while length(rest) > 8:
            bits |= load_le64(rest.at)
            rest.at += 8
    return bits & 0x8080808080808080ULL == 0


cdef bint is_utf8(Span rest) noexcept nogil:
    cdef uint32_t code, lowest
    cdef int more
    while rest.at < rest.end:
        code = take_byte(&rest)
        if code < 0x80:
            continue
        if code >> 5 == 0b110:
            more, lowest = 1, 0x80
        elif code >> 4 == 0b1110:
            more, lowest = 2, 0x800
        elif code >> 3 == 0b11110:
            more, lowest = 3, 0x10000
        else:
            return False
        code &= 0x3F >> more
        for _ in range(more):
            if rest.at == rest.end or rest.at[0] >> 6 != 0b10:
                return False
            code = code << 6 | take_byte(&rest) & 0x3F
        if code < lowest or code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
            return False
    return True


cdef bint parse_image(Span rest) noexcept nogil:
    cdef Span field
    cdef uint64_t number
    cdef uint8_t key
    while rest.at < rest.end:
        key = take_byte(&rest)
        if key in (0x08, 0x10, 0x18):  # height, width, colorspace
            if not take_varint(&rest, &number):
                return False
        elif key != 0x22 or not take_bytes(&rest, &field):  # encoded_image_string
            return False
    return True


cdef bint parse_histogram(Span rest) noexcept nogil:
    cdef Span field
    cdef uint8_t key
    while rest.at < rest.end:
        key = take_byte(&rest)
        if key in (0x09, 0x11, 0x19, 0x21, 0x29):  # min, max, num, sum, sum_squares
            if not take_fixed(&rest, 8, &field):
                return False
        elif key not in (0x32, 0x3A) or not take_bytes(&rest, &field) or length(field) % 8:  # buckets
            return False
    return True


cdef bint parse_name(Span rest, Span* name) noexcept nogil:
    """PluginData and SourceMetadata: a name, then perhaps opaque content."""
    cdef Span field
    cdef uint8_t key
    while rest.at < rest.end:
        key = take_byte(&rest)
        if key == 0x0A:
            if not take_text(&rest, name):
                return False
        elif key != 0x12 or not take_bytes(&rest, &field):
            return False
    return True


cdef bint parse_metadata(Span rest, Span* plugin) noexcept nogil:
    cdef Span field
    cdef uint64_t number
    cdef uint8_t key
    cdef bint sure = True
    while sure and rest.at < rest.end:
        key = take_byte(&rest)
        if key == 0x0A:  # plugin_data
            sure = take_bytes(&rest, &field) and parse_name(field, plugin)
        elif key in (0x12, 0x1A):  # display_name, summary_description
            sure = take_text(&rest, &field)
        else:  # data_class
            sure = key == 0x20 and take_varint(&rest, &number)
    return sure


cdef bint parse_shape(Span rest, bint* one_element) noexcept nogil:
    cdef Span dim
    cdef uint64_t size
    while rest.at < rest.end:
        if take_byte(&rest) != 0x12 or not take_bytes(&rest, &dim):
            return False
        size = 0
        while dim.at < dim.end:
            if take_byte(&dim) != 0x08 or not take_varint(&dim, &size):
                return False
        if size != 1:
            one_element[0] = False
    return True


cdef inline bint spells(Span text, const char* word) noexcept nogil:
    return length(text) == strlen(word) and memcmp(text.at, word, strlen(word)) == 0


cdef inline bint starts_in_any_case(Span rest, const char* word) noexcept nogil:
    """`word` is of small letters."""
    while word[0] and rest.at < rest.end and rest.at[0] | 0x20 == word[0]:
        rest.at, word = rest.at + 1, word + 1
    return not word[0]


cdef bint names_config(Span tag) noexcept nogil:
    cdef uint32_t letters
    if length(tag) >= 13 and spells(Span(tag.end - 13, tag.end), b"/text_summary"):
        tag.end -= 13
    while length(tag) >= 4:
        letters = load_le32(tag.at) | 0x20202020U
        if letters in (0x666E6F63U, 0x73677261U, 0x72617068U, 0x65707968U) and (  # conf, args, hpar, hype
            starts_in_any_case(tag, b"config") or starts_in_any_case(tag, b"args")
            or starts_in_any_case(tag, b"hparams") or starts_in_any_case(tag, b"hyperparameters")
        ):
            return True
        tag.at += 1
    return False


cdef bint parse_tensor(Span rest, Value* value) noexcept nogil:
    cdef Span field
    cdef Span content = Span(NULL, NULL), floats = content, doubles = content
    cdef uint64_t dtype = 0
    cdef uint8_t key
    cdef bint sure = True, one_element = True
    while sure and rest.at < rest.end:
        key = take_byte(&rest)
        if key == 0x08:  # dtype
            sure = take_varint(&rest, &dtype)
        elif key == 0x12:  # tensor_shape
            sure = take_bytes(&rest, &field) and parse_shape(field, &one_element)
        elif key == 0x22:  # tensor_content
            sure = take_bytes(&rest, &content)
        elif key == 0x2A:  # float_val
            sure = floats.at == NULL and take_bytes(&rest, &floats) and length(floats) % 4 == 0
        elif key == 0x32:  # double_val
            sure = doubles.at == NULL and take_bytes(&rest, &doubles) and length(doubles) % 8 == 0
        else:  # string_val
            sure = key == 0x42 and take_bytes(&rest, &field)
    value.has_strings, value.has_one_element = dtype == DT_STRING, one_element
    if not sure or not one_element or dtype == DT_STRING:
        return sure
    if not length(content):
        content = floats if dtype == DT_FLOAT else doubles
    if not (dtype == DT_FLOAT and length(content) == 4 or dtype == DT_DOUBLE and length(content) == 8):
        return False
    set_number(value, content)
    return True


cdef inline bint parse_value(Span rest, Value* value) noexcept nogil:
    cdef Span field
    cdef Span tag = Span(rest.at, rest.at), plugin = tag
    cdef uint8_t key, kind = 0
    value.has_number = value.has_strings = False
    while rest.at < rest.end:
        key = take_byte(&rest)
        if key == 0x0A:  # tag
            if not take_text(&rest, &tag):
                return False
        elif key == 0x4A:  # metadata
            if not (take_bytes(&rest, &field) and parse_metadata(field, &plugin)):
                return False
        elif key == 0x3A:  # node_name
            if not take_text(&rest, &field):
                return False
        elif kind:  # The rest are a oneof, and a second member replaces the first or merges with it.
            return False
        elif key == 0x15:  # simple_value
            if not take_fixed(&rest, 4, &field):
                return False
            kind = key
            set_number(value, field)
        elif take_bytes(&rest, &field) and (
            key == 0x42 and parse_tensor(field, value)
            or key == 0x22 and parse_image(field)
            or key == 0x2A and parse_histogram(field)
        ):
            kind = key
        else:
            return False
    value.tag = tag
    value.declares = spells(plugin, b"scalars")
    value.is_hparams = spells(plugin, b"hparams") or (
        value.has_strings
        and (spells(plugin, b"text") or not length(plugin) and value.has_one_element)
        and names_config(tag)
    )
    value.needs_declaration = kind == 0x42 and not value.declares
    if value.needs_declaration and length(plugin):
        value.has_number = False  # Another plugin's.
    return True


cdef inline bint parse_summary(Span rest, Event* event) noexcept nogil:
    cdef Span field
    while rest.at < rest.end:
        if take_byte(&rest) != 0x0A or event.count == MAX_VALUES or not take_bytes(&rest, &field):
            return False
        if not parse_value(field, &event.values[event.count]):
            return False
        event.has_hparams |= event.values[event.count].is_hparams
        event.count += 1
    return True


cdef inline bint parse_event(Span rest, Event* event) noexcept nogil:
    cdef Span field, writer
    cdef uint64_t step = 0
    cdef uint8_t key
    cdef bint sure = True
    event.wall_time, event.count, event.has_hparams = 0, 0, False
    while sure and rest.at < rest.end:
        key = take_byte(&rest)
        if key == 0x09:  # wall_time
            sure = take_fixed(&rest, 8, &field)
            if sure:
                event.wall_time = load_double(field.at)
        elif key == 0x10:  # step
            sure = take_varint(&rest, &step)
        elif key == 0x2A:  # summary
            sure = take_bytes(&rest, &field) and parse_summary(field, event)
        elif key == 0x52:  # source_metadata
            sure = take_bytes(&rest, &field) and parse_name(field, &writer)
        elif event.count:  # The rest share a oneof with the summary, and would replace it.
            sure = False
        elif key == 0x1A:  # file_version
            sure = take_text(&rest, &field)
        else:  # graph_def, meta_graph_def
            sure = key in (0x22, 0x4A) and take_bytes(&rest, &field)
    event.step = <int64_t>step
    return sure
