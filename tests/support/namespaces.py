"""Prefixes for a command, which run it as another kind of user or machine would."""

import os
import subprocess

import pytest


def _works(*command):
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


needs_namespaces = pytest.mark.skipif(
    "CI" not in os.environ and not _works("unshare", "-Urn", "true"), reason="needs user namespaces"
)

# A user with no capabilities, who can still read the checkout.
AS_NOBODY = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
# The limits belong to the new user namespace, so the machine's own are not touched.
_NO_MORE = "echo 0 | tee /proc/sys/user/max_user_namespaces /proc/sys/user/max_net_namespaces"
WITHOUT_NAMESPACES = ["unshare", "-Ur", "sh", "-c", f'{_NO_MORE} >/dev/null && exec "$@"', "sh"]
