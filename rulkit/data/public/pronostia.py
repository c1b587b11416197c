"""The PRONOSTIA (FEMTO) data set of the IEEE PHM 2012 challenge (Nectoux and others, 2012)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rulkit.core import Run
from rulkit.data.checks import existing
from rulkit.data.public.published import Published, by_bearing, subset_of
from rulkit.errors import InputError
from rulkit.files import cache_folder

URL = (
    "https://github.com/Lucky-Loek/ieee-phm-2012-data-challenge-dataset"
    "/archive/129d43e0aa71e1da992bb4c0f69d54fd990c58cf.zip"
)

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

TEST_SET_LENGTHS = dict(
    zip(OFFICIAL_RUL_S, (1802, 1139, 2302, 2302, 1502, 1202, 612, 2002, 572, 172, 352), strict=True)
)


@dataclass(frozen=True)
class Pronostia(Published):
    """The PRONOSTIA bearings at or below ``root``: all of them, or those named in ``bearings``.

    Without ``root``, the data set is downloaded from ``url`` into ``cache_dir``, once. A bearing
    is read from ``Test_set`` only if its whole life is absent, and is then censored.
    """

    root: str | None = None
    cache_dir: str | None = None
    bearings: list[str] | None = None
    url: str = URL

    TITLE = "PRONOSTIA"
    FILE_NAME = re.compile(r"(?i)acc_\d+\.csv")
    COLUMNS = (5, 6)
    SAMPLES = 2560
    INTERVAL_S = 10.0  # The files' own clock jumps, so age comes from their numbers.
    SHAFT_HZ: ClassVar = {"1": 30.0, "2": 27.5, "3": 25.0}
    GEOMETRY = (13.0, 3.5, 25.6, 0.0)
    LENGTHS = by_bearing(
        (2803, 871, 2375, 1428, 2463, 2448, 2259),
        (911, 797, 1955, 751, 2311, 701, 230),
        (515, 1637, 434),
    )

    def challenge(self) -> tuple[list[Run], list[Run], dict[str, float]]:
        """Return the runs of ``Learning_set``, those of ``Test_set``, and the latter's RUL in s."""
        learning, test = (
            {
                name: self._run(name, folders)
                for name in self.names()
                if (folders := [path for path in self._folders[name] if subset_of(path) == subset])
            }
            for subset in ("learning_set", "test_set")
        )
        if not (learning and test) or learning.keys() & test:
            raise InputError(
                f"{self._root()}: the challenge needs a bearing in Test_set and others in"
                " Learning_set, among any that data.bearings picks"
            )
        for name, run in test.items():
            if len(run.age_s) != (official := TEST_SET_LENGTHS.get(name)):
                raise InputError(
                    f"Test_set/{name} has {len(run.age_s)} files, not the challenge's {official}"
                )
        return [*learning.values()], [*test.values()], {name: OFFICIAL_RUL_S[name] for name in test}

    def _root(self) -> Path:
        if self.root is not None:
            return existing(self.root)
        folder = cache_folder(self.cache_dir) / "pronostia"
        if not folder.is_dir():
            from rulkit.data.public.download import download_zip  # Its imports are slow.

            download_zip(self.url, folder)
        return folder
