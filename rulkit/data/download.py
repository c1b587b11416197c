"""Fetching an archive once, even when parallel jobs ask for it together."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from rulkit.errors import InputError


def download_zip(url: str, folder: Path, check: Callable[[Path], None]) -> None:
    """Unpack the archive as ``folder``, which appears only once ``check`` has passed it."""
    # A fixed name, so that the next attempt clears what a killed one left.
    scratch = folder.with_name(f".{folder.name}.part")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if folder.is_dir():
                return
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                _fetch(url, scratch / "archive.zip", scratch / "content")
                check(scratch / "content")
                (scratch / "content").rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except InputError:
        raise
    except (OSError, ValueError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{url}: could not be downloaded into {folder}: {error}."
            " Try again, or fetch it yourself and pass data.root=FOLDER"
        ) from error


def _fetch(url: str, archive: Path, content: Path) -> None:
    columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:
        with urlopen(url, timeout=60) as response, archive.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            task = progress.add_task("Downloading", total=size or None)
            while block := response.read(1 << 20):
                progress.advance(task, file.write(block))
            if file.tell() < size:
                raise OSError(f"the transfer stopped after {file.tell():,} of {size:,} bytes")
        with zipfile.ZipFile(archive) as packed:
            members = packed.infolist()
            task = progress.add_task("Unpacking", total=sum(item.file_size for item in members))
            content.mkdir()
            for member in members:
                packed.extract(member, content)  # Checks the member's CRC.
                progress.advance(task, member.file_size)
