"""The PRONOSTIA (FEMTO) data set of the IEEE PHM 2012 challenge (Nectoux and others, 2012)."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rulkit.core import Run
from rulkit.data.checks import check_name, chosen, existing, make_plain, some
from rulkit.data.public.published import Folders, Published, by_bearing
from rulkit.errors import InputError
from rulkit.files import cache_folder

log = logging.getLogger(__name__)

URL = (
    "https://github.com/Lucky-Loek/ieee-phm-2012-data-challenge-dataset"
    "/archive/129d43e0aa71e1da992bb4c0f69d54fd990c58cf.zip"
)
WHOLE_LIFE_FILES = 24_889
"""The archive's snapshots outside ``Test_set``."""

OFFICIAL_RUL_S = {
    "Bearing1_3": 5730.0,
    "Bearing1_4": 339.0,  # The files give 2,890 s, but the challenge was scored against this.
    "Bearing1_5": 1610.0,
    "Bearing1_6": 1460.0,
    "Bearing1_7": 7570.0,
    "Bearing2_3": 7530.0,
    "Bearing2_4": 1390.0,
    "Bearing2_5": 3090.0,
    "Bearing2_6": 1290.0,
    "Bearing2_7": 580.0,
    "Bearing3_3": 820.0,
}
"""The remaining life at the last file in ``Test_set``."""

_LENGTHS = [
    (2803, 871, 2375, 1428, 2463, 2448, 2259),
    (911, 797, 1955, 751, 2311, 701, 230),
    (515, 1637, 434),
]
_TEST_SET_LENGTHS = dict(
    zip(OFFICIAL_RUL_S, (1802, 1139, 2302, 2302, 1502, 1202, 612, 2002, 572, 172, 352), strict=True)
)

PRONOSTIA = Published(
    title="PRONOSTIA",
    file_pattern=re.compile(r"acc_(\d+)\.csv", re.IGNORECASE),
    file_format="acc_{:05d}.csv",
    width=6,
    samples=2560,
    interval_s=10.0,  # The files' own clock jumps, so age comes from their numbers.
    shaft_hz={"1": 30.0, "2": 27.5, "3": 25.0},
    geometry=(13.0, 3.5, 25.6, 0.0),
    lengths=by_bearing(*_LENGTHS),
)


@dataclass(frozen=True)
class Pronostia:
    """The PRONOSTIA bearings at or below ``root``: all of them, or those named in ``bearings``.

    Without ``root``, the data set is downloaded from ``url`` into ``cache_dir``, once. A bearing
    is read from ``Test_set`` only if its whole life is absent, and is then censored.
    """

    root: str | None = None
    cache_dir: str | None = None
    bearings: list[str] | None = None
    url: str = URL

    def __post_init__(self) -> None:
        make_plain(self, texts=["root", "cache_dir", "url"], lists=["bearings"])

    def names(self) -> list[str]:
        return chosen(list(self._folders), self.bearings, self._root())

    def open(self, name: str) -> Run:
        check_name(name, folders := self._folders, self._root())
        whole = [folder for folder in folders[name] if not _lies_in(folder, "test_set")]
        if not whole:
            log.warning("%s is only in Test_set, which cuts lives short, so it is censored", name)
        return PRONOSTIA.open(whole or folders[name], failed=bool(whole))

    def challenge(self) -> tuple[list[Run], list[Run], dict[str, float]]:
        """Return the runs of ``Learning_set``, those of ``Test_set``, and the latter's RUL in s.

        ``Full_Test_Set`` is not even listed.
        """
        root = self._root()
        folders = PRONOSTIA.find(root, skip=lambda path: _is_named(path, "full_test_set"))
        names = chosen(list(folders), self.bearings, root)

        def runs(subset: str, failed: bool) -> list[Run]:
            found = [[f for f in folders[name] if _lies_in(f, subset.lower())] for name in names]
            if not any(found):
                among = f" among data.bearings={some(self.bearings)}" if self.bearings else ""
                raise InputError(f"{root}: the challenge needs a bearing in {subset}{among}")
            return [PRONOSTIA.open(paths, failed) for paths in found if paths]

        learning, test = runs("Learning_set", failed=True), runs("Test_set", failed=False)
        for run in test:
            name, length = run.bearing.name, len(run.age_s)
            check_name(name, OFFICIAL_RUL_S, f"{root}: the challenge's table for Test_set")
            if any(other.bearing.name == name for other in learning):
                raise InputError(f"{root}: {name} is in both Learning_set and Test_set")
            if length != (official := _TEST_SET_LENGTHS.get(name, length)):
                raise InputError(
                    f"{root}: Test_set/{name} has {length} files, but its official RUL counts"
                    f" from file {official}"
                )
        return learning, test, {run.bearing.name: OFFICIAL_RUL_S[run.bearing.name] for run in test}

    @cached_property
    def _folders(self) -> Folders:
        return PRONOSTIA.find(self._root())

    def _root(self) -> Path:
        if self.root is not None:
            return existing(self.root)
        folder = cache_folder(self.cache_dir) / "pronostia"
        if not folder.is_dir():
            from rulkit.data.public.download import download_zip  # Its imports are slow.

            download_zip(self.url, folder, self._check_complete)
        return folder

    def _check_complete(self, unpacked: Path) -> None:
        files = (
            path for path in unpacked.rglob("acc_*.csv") if not _lies_in(path.parent, "test_set")
        )
        count = sum(1 for path in files if PRONOSTIA.file_pattern.fullmatch(path.name))
        if count != WHOLE_LIFE_FILES:
            raise InputError(
                f"{self.url}: the archive is incomplete: it has {count:,} acc_ files outside"
                f" Test_set, not {WHOLE_LIFE_FILES:,}. Pass data.root=FOLDER to use your own copy"
            )


def _is_named(folder: Path, subset: str) -> bool:
    return re.sub(r"[ -]", "_", folder.name.lower()) == subset


def _lies_in(folder: Path, subset: str) -> bool:
    return _is_named(folder.parent, subset) or _is_named(folder.resolve().parent, subset)
