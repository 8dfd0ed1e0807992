"""Where bytes become text."""

from mmap import mmap
from typing import TypeAlias

Buffer: TypeAlias = bytes | mmap
