"""Size limits against decompression bombs. They are part of the format, so writers obey them."""

ALWAYS_ALLOWED = 256 * 2**20  # anything may unpack to this much
RATIO = 1000
ZIP_RATIO = 20  # tables and sources are compressed already
CELL = 32  # the bytes that each cell counts for, besides its text
FOOTER = 16 * 2**20
SIGNATURE_FILES = 256
SIGNATURE_SIZE = 2**20


def max_unpacked(stored: int) -> int:
    return ALWAYS_ALLOWED + RATIO * stored


def check_expansion(unpacked: int, stored: int) -> None:
    if unpacked > max_unpacked(stored):
        raise ValueError(f"its {stored:,} bytes would unpack to {unpacked:,}, {beyond(RATIO)}")


def beyond(ratio: int) -> str:
    """How an error names a limit on unpacking."""
    return f"beyond the limit of {ALWAYS_ALLOWED / 2**20:g} MiB plus {ratio:,} times its size"
