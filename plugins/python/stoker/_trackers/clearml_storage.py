"""ClearML's files_server may be a bucket, which its package reaches with clearml.conf's keys."""

import tempfile
from typing import Any

from stoker._errors import BadInput, Retry


def _helper(url: str) -> Any:
    from clearml.storage.helper import StorageHelper

    if (helper := StorageHelper.get(url)) is None:
        raise BadInput(
            f"ClearML's package can't use {url.partition('://')[0]}:// here; install its extra for "
            "that storage, as clearml[s3], and check the keys in clearml.conf"
        )
    return helper


def upload(file: str, url: str) -> None:
    if not _helper(url).upload(file, url, retries=1):
        raise Retry(f"the upload to {url} has failed")


def try_upload(url: str) -> None:
    with tempfile.NamedTemporaryFile() as file:
        upload(file.name, url)
    _helper(url).delete(url)
