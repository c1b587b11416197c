"""Fetching an archive once, even when parallel jobs ask for it together."""

import logging
import shutil
import zipfile
import zlib
from pathlib import Path

import pooch

from rulkit.errors import InputError
from rulkit.files import locked

log = logging.getLogger(__name__)


def download_zip(url: str, folder: Path) -> None:
    """Unpack the archive as ``folder``, which appears only when it is complete."""
    # A fixed name, so that the next attempt clears what a killed one left.
    scratch = folder.with_name(f".{folder.name}.part")
    with locked(folder.with_name(f".{folder.name}.lock")):
        if folder.is_dir():
            return
        log.warning("Downloading %s into %s, once", url, folder)
        # Pooch would otherwise print advice about the archive's hash.
        pooch.get_logger().setLevel(logging.WARNING)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            # GitHub does not keep an archive's bytes stable, so only the zip's checksums count.
            unzip = pooch.Unzip(extract_dir="content")
            fetch = pooch.HTTPDownloader(timeout=60, chunk_size=1 << 20)
            pooch.retrieve(url, None, "archive.zip", scratch, unzip, fetch)
            (scratch / "content").rename(folder)
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{url}: could not be downloaded into {folder}: {error}."
                " Try again, or fetch it yourself and pass data.root=FOLDER"
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
