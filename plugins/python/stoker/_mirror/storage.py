"""This reads and writes the files under a mirror's URL."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from stoker._errors import BadInput, Retry
from stoker._process import process

_BLOCK_BYTES = 16 << 20
_MOST_BLOCKS = 9000  # S3 takes a file in at most 10,000 parts.
_THREADS = 4


def side_by_side(function: Callable[[Any], object], items: Iterable[Any]) -> None:
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(function, items))


class Storage:
    def __init__(self, url: str) -> None:
        self.url = url
        try:
            import fsspec  # type: ignore[import-untyped]

            self._kind = fsspec.get_filesystem_class(fsspec.utils.get_protocol(url))
        except ImportError as error:
            cure = "pip install fsspec" if error.name == "fsspec" else error
            raise BadInput(f"the mirror {url} needs another package: {cure}") from error
        except ValueError as error:
            raise BadInput(f"fsspec can't open the mirror {url}: {error}") from error

    @functools.cached_property
    def _opened(self) -> tuple[Any, str]:
        """Some file systems connect as soon as they are made."""
        import fsspec

        files, root = fsspec.url_to_fs(self.url, skip_instance_cache=True, use_listings_cache=False)
        return files, root.rstrip("/")

    @property
    def _files(self) -> Any:
        return self._opened[0]

    def _path(self, name: str) -> str:
        return f"{self._opened[1]}/{name}"

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Each storage's library has exceptions of its own, and most of them may pass."""
        try:
            yield
        except (BadInput, Retry):
            raise
        except Exception as error:
            text = f"the mirror {self.url} fails with {type(error).__name__}: {error}"
            if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
                raise BadInput(f"{text}; check the credentials for it") from error
            raise Retry(text) from error

    def is_folder(self, folder: Path) -> bool:
        is_local = getattr(self._kind, "local_file", False)
        return is_local and Path(self._opened[1]).resolve() == folder.resolve()

    def _below(self, folder: str) -> dict[str, Any]:
        """Outside object storage, fsspec's `find` takes a folder that it can't list for empty."""
        found = {}
        with contextlib.suppress(FileNotFoundError):
            for each in self._files.ls(folder, detail=True):
                name = each["name"].rstrip("/")
                if each["type"] != "directory":
                    found[name] = each
                elif name != folder:
                    found |= self._below(name)
        return found

    def sizes(self) -> dict[str, int]:
        """Lists all files, by their names within the mirror."""
        root = self._opened[1]
        found = self._files.find(root, detail=True) if self._files.async_impl else self._below(root)
        process.progress()
        start = self._path("")
        return {
            path.removeprefix(start): each["size"]
            for path, each in found.items()
            if path.startswith(start) and not path.endswith("/")
        }

    def read(self, name: str) -> bytes | None:
        process.progress()
        try:
            return bytes(self._files.cat_file(self._path(name)))
        except FileNotFoundError:
            return None

    def _make_parent(self, name: str) -> None:
        """In object storage, making a folder would make the bucket, even a misspelt one."""
        if not self._files.async_impl:
            self._files.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)

    def replace(self, name: str, content: bytes) -> None:
        """A reader sees the old content or the new, as object storage promises by itself."""
        self._make_parent(name)
        path = self._path(name)
        if self._files.async_impl:
            self._files.pipe_file(path, content)
        else:
            self._files.pipe_file(f"{path}.tmp", content)
            self._files.mv(f"{path}.tmp", path)
        process.progress()

    def upload(self, name: str, source: BinaryIO, size: int) -> None:
        self._make_parent(name)
        block = max(_BLOCK_BYTES, size // _MOST_BLOCKS)
        with self._files.open(self._path(name), "wb", block_size=block) as target:
            _copy(source, target, block)

    def abort_unfinished_uploads(self) -> None:
        """S3 keeps the parts of an upload that a kill has cut short, unseen but paid for."""
        if call := getattr(self._files, "call_s3", None):
            bucket, _, prefix = self._path("").partition("/")
            with contextlib.suppress(OSError):  # The user may lack the right to do so.
                listed = call("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
                for each in listed.get("Uploads", []):
                    if each["Key"].startswith(prefix):
                        ids = {"Key": each["Key"], "UploadId": each["UploadId"]}
                        call("abort_multipart_upload", Bucket=bucket, **ids)

    def download(self, name: str, target: BinaryIO) -> None:
        with self._files.open(self._path(name), "rb", block_size=_BLOCK_BYTES) as source:
            _copy(source, target, _BLOCK_BYTES)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))
        process.progress()

    def remove_empty_folder(self, name: str) -> None:
        if not self._files.async_impl:
            with contextlib.suppress(OSError):
                self._files.rmdir(self._path(name))


def _copy(source: Any, target: Any, block: int) -> None:
    while content := source.read(block):
        target.write(content)
        process.progress()
