"""Copy the objects at an `s3://` or `gs://` address to this machine."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.workers import Progress, run_all

_SCHEMES = ("s3://", "gs://")
_AT_ONCE = 8
_BLOCK = 16 * 2**20  # on S3, each is a request
_ADVICE = {
    "s3": "Keys are found as the AWS CLI finds them; AWS_ENDPOINT_URL names another S3 server.",
    "gs": "Keys are Google's application default credentials.",
}


@dataclass(frozen=True)
class Download:
    path: Path
    name: str  # as if the prefix were a folder on this machine
    url: str
    named: bool  # the address is this object's own, not a prefix of it


def is_object_url(argument: str) -> bool:
    return argument.startswith(_SCHEMES)


def download(url: str, folder: Path, progress: Progress) -> list[Download]:
    """All the objects or an error, since a part of them would pass for the whole."""
    scheme, _, location = url.partition("://")
    bucket = location.partition("/")[0]
    if "@" in bucket or ":" in bucket:
        raise AgentrrError(
            f"give {scheme}://BUCKET/PREFIX, with no keys or port\n{_ADVICE[scheme]}"
        )
    if not bucket:
        raise AgentrrError(f"{url} names no bucket")
    folder.mkdir()
    try:
        system = _s3(bucket) if scheme == "s3" else _gcs()
        objects, above = _objects(system, location)
    except (OSError, ValueError) as error:
        raise AgentrrError(f"{url}: {error}\n{_ADVICE[scheme]}") from None
    if not objects:
        raise AgentrrError(f"{url}: no object has this prefix")

    def copy(number: int, info: Any) -> Download:
        path, source = folder / str(number), f"{scheme}://{info.path}"  # a key is no safe path
        try:
            with (
                system.open_input_stream(info.path, compression=None) as stream,
                path.open("wb") as file,
            ):
                file.writelines(iter(partial(stream.read, _BLOCK), b""))
        except (OSError, ValueError) as error:
            raise AgentrrError(f"{source}: {error}") from None
        if path.stat().st_size != info.size:
            raise AgentrrError(f"{source} changed or was cut short while it was read; try again")
        return Download(path, info.path.removeprefix(above), source, info.path == location)

    tasks: list[Callable[[], Download]] = [partial(copy, *item) for item in enumerate(objects)]
    executor = ThreadPoolExecutor(_AT_ONCE)
    try:
        return run_all(executor, tasks, "Downloading", progress)
    finally:
        executor.shutdown(cancel_futures=True)


def _s3(bucket: str) -> Any:
    from pyarrow import fs

    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        scheme, host = _scheme_and_host(endpoint, "https")
        return fs.S3FileSystem(scheme=scheme, endpoint_override=host, request_timeout=60)
    return fs.S3FileSystem(region=fs.resolve_s3_region(bucket), request_timeout=60)


def _gcs() -> Any:
    from pyarrow import fs

    patience = timedelta(seconds=15)  # the default is 15 minutes
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        scheme, host = _scheme_and_host(emulator, "http")
        return fs.GcsFileSystem(
            anonymous=True, scheme=scheme, endpoint_override=host, retry_time_limit=patience
        )
    return fs.GcsFileSystem(retry_time_limit=patience)


def _scheme_and_host(endpoint: str, default: str) -> tuple[str, str]:
    scheme, _, host = endpoint.rstrip("/").rpartition("://")
    return scheme or default, host


def _objects(system: Any, location: str) -> tuple[list[Any], str]:
    """The object, those in the folder, or those that start so; and the start to cut from names."""
    from pyarrow import fs

    def under(folder: str, prefix: str) -> list[Any]:
        # Only a recursive listing shows the folders that no object marks, on Google's storage.
        listed = system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        files = (one for one in listed if one.is_file and one.path.startswith(prefix))
        # Hidden files are left out, as they are in a folder on this machine.
        return [one for one in files if "/." not in one.path.removeprefix(folder)]

    path = location.rstrip("/")
    parent = path.rpartition("/")[0]
    info = system.get_file_info(path)
    if info.type != fs.FileType.NotFound:
        return [info] if info.is_file else under(path, f"{path}/"), parent and f"{parent}/"
    if not parent:
        raise ValueError("no such bucket")
    return under(parent, location), f"{parent}/"
