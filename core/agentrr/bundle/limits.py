"""How far a stranger's files may expand. These are part of the format, so writers keep to them."""

FREE = 256 * 2**20  # anything may unpack to this much
RATIO = 1000
ZIP_RATIO = 20  # tables and sources are compressed already
CELL = 32
FOOTER = 16 * 2**20
SIGNATURE_FILES = 256
SIGNATURE_SIZE = 2**20


def allowance(stored: int) -> int:
    return FREE + RATIO * stored


def check_expansion(unpacked: int, stored: int) -> None:
    if unpacked > allowance(stored):
        raise ValueError(f"its {stored:,} bytes would unpack to {unpacked:,}, beyond the limit")
