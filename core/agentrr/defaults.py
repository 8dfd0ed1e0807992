"""Where the store and the settings are, unless the user says."""

from pathlib import Path

STORE_VARIABLE = "AGENTRR_STORE"
CONFIG_VARIABLE = "AGENTRR_CONFIG"
DEFAULT_STORE = Path(".agentrr")
