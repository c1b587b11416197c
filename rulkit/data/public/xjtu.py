"""The XJTU-SY data set (Wang, Lei, Li and Li, IEEE Transactions on Reliability 69(1), 2020)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rulkit.data.checks import existing
from rulkit.data.public.published import Published, by_bearing
from rulkit.errors import InputError


@dataclass(frozen=True)
class Xjtu(Published):
    """The XJTU-SY bearings at or below ``root``: all of them, or those named in ``bearings``."""

    root: str | None = None
    bearings: list[str] | None = None

    TITLE = "XJTU-SY"
    FILE_NAME = re.compile(r"(?i)\d+\.csv")
    COLUMNS = (1, 2)
    SAMPLES = 32768
    INTERVAL_S = 60.0
    SHAFT_HZ: ClassVar = {"1": 35.0, "2": 37.5, "3": 40.0}
    GEOMETRY = (8.0, 7.92, 34.55, 0.0)
    LENGTHS = by_bearing(
        (123, 161, 158, 122, 52), (491, 161, 533, 42, 339), (2538, 2496, 371, 1515, 114)
    )

    def _root(self) -> Path:
        if self.root is None:
            raise InputError(
                "data.root is not set: download XJTU-SY (11 GB) by the links at"
                " https://github.com/WangBiaoXJTU/xjtu-sy-bearing-datasets, unpack it, and pass"
                " data.root=FOLDER"
            )
        return existing(self.root)
