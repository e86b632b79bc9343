"""Noticing a truncated PLY file, on which VTK's reader crashes the process."""

import re
from pathlib import Path

TYPE_BYTES = {
    **dict.fromkeys(("char", "uchar", "int8", "uint8"), 1),
    **dict.fromkeys(("short", "ushort", "int16", "uint16"), 2),
    **dict.fromkeys(("int", "uint", "int32", "uint32", "float", "float32"), 4),
    **dict.fromkeys(("double", "float64"), 8),
}

# The bytes of a property's value, or of a list's length and then of each of its items.
Property = list[int]


def is_whole_ply(path: Path) -> bool:
    """Whether a PLY file holds all the records that its header counts."""
    content = path.read_bytes()
    if not (end := re.search(rb"^end_header\r?\n", content, re.MULTILINE)):
        return False
    header, body = content[: end.start()].decode(errors="replace"), content[end.end() :]
    try:
        elements = _elements(header)
    except (LookupError, ValueError):
        return False
    if "format ascii" in header:
        return len(body.rstrip().splitlines()) >= sum(count for count, _ in elements)
    of_triangles = sum(n * (own[0] + 3 * sum(own[1:])) for n, each in elements for own in each)
    return len(body) == of_triangles or _holds(body, elements, "big_endian" in header)


def _elements(header: str) -> list[tuple[int, list[Property]]]:
    elements: list[tuple[int, list[Property]]] = []
    for words in map(str.split, header.splitlines()):
        if words[:1] == ["element"]:
            elements.append((int(words[2]), []))
        elif words[:1] == ["property"]:
            elements[-1][1].append([TYPE_BYTES[word] for word in words[1:-1] if word != "list"])
    if any(count < 0 or not all(each) for count, each in elements):
        raise ValueError
    return elements


def _holds(body: bytes, elements: list[tuple[int, list[Property]]], is_big_endian: bool) -> bool:
    at = 0
    for count, properties in elements:
        if all(len(own) == 1 for own in properties):
            at += count * sum(own[0] for own in properties)
            continue
        for _ in range(min(count, len(body) + 1)):
            for size, *item in properties:
                length = int.from_bytes(body[at : at + size], "big" if is_big_endian else "little")
                at += size + length * sum(item)
    return at <= len(body)
