"""A greedy XPRESS compressor (the plain LZ77 of MS-XCA)."""

_WINDOW_BYTES = 8192


def _tokens(plain):
    """A literal byte, or the distance and length of a match."""
    at, last_seen = 0, {}
    while at < len(plain):
        earlier, length = last_seen.get(plain[at : at + 3], -_WINDOW_BYTES - 1), 0
        last_seen[plain[at : at + 3]] = at
        while (
            at - earlier <= _WINDOW_BYTES and at + length < len(plain) and plain[earlier + length] == plain[at + length]
        ):
            length += 1
        yield (at - earlier, length) if length >= 3 else plain[at]
        at += length if length >= 3 else 1


def compressed(plain):
    tokens, out, nibble_at = list(_tokens(plain)), bytearray(), None
    for first in range(0, len(tokens) + 1, 32):
        group = tokens[first : first + 32]
        # The flags after the last token are those of matches, which marks the end.
        flags = "".join("1" if isinstance(token, tuple) else "0" for token in group).ljust(32, "1")
        out += int(flags, 2).to_bytes(4, "little")
        for token in group:
            if not isinstance(token, tuple):
                out.append(token)
                continue
            distance, extra = token[0], token[1] - 3
            out += ((distance - 1) << 3 | min(extra, 7)).to_bytes(2, "little")
            if extra >= 7 and nibble_at is None:
                nibble_at = len(out)
                out.append(min(extra - 7, 15))
            elif extra >= 7:
                out[nibble_at] |= min(extra - 7, 15) << 4
                nibble_at = None
            if extra >= 22:
                out.append(min(extra - 22, 255))
            if extra >= 22 + 255:
                out += extra.to_bytes(2, "little") if extra < 1 << 16 else bytes(2) + extra.to_bytes(4, "little")
    return bytes(out)
