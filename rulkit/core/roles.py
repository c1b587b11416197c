"""What a column is used for. This is the only place that reads a role from a name or a unit."""

import re
from functools import lru_cache
from typing import NamedTuple

from rulkit.core import units
from rulkit.core.names import key, split_unit

VIBRATION = "vibration"
SHAPE = "shape"
TEMPERATURE = "temperature"
SYMPTOMS = (VIBRATION, SHAPE, TEMPERATURE)
"""The roles of the columns that can show damage."""
OPERATING = ("speed", "load", "running")
"""The roles of the columns that say how the machine is run. They are never symptoms."""
ROLES = (*SYMPTOMS, *OPERATING, "quality", "feature", "ignore")


class Suggestion(NamedTuple):
    """A column's likely role, and the reason in words."""

    role: str
    reason: str


class _Rule(NamedTuple):
    """Applies if the unit is of one of the ``quantities`` and the name has one of the ``words``.

    Both are regular expressions. A column without a known unit has the quantity ``none``.
    """

    quantities: str
    words: str
    role: str
    reason: str


_ANY = ".*"
_TIME = (
    r"^(t( [muμ]?s)?|x value|((rel(ative)?|abs(olute)?|elapsed|sample|local|unix) ?)?"
    r"(time|time ?stamp|date|date ?time|elapsed|zeit(stempel)?|datum|uhrzeit|temps|tiempo|epoch"
    r"|age)( in)?( ?(s|ms|us|μs|ns|secs?|seconds?|min|minutes?|h|hrs?|hours?|d|days?|utc))?"
    r"|hours?|minutes?|secs?|(milli|micro|[uμ] ?)?seconds?)$"
)
_OUTCOME = (
    r"\b(rul|ttf|eol|remaining|(time|life|hours|days|cycles) left|(to|until|before|will) fail\w*"
    r"|fail\w* (in|within|time|date|age)|life ?(fraction|time|pct|percent\w*)|surviv\w+)\b"
    r"|\b(life|labels?|target|class|stage|events?|outcomes?|fail(ed|ures?)|censored|faulty|broken"
    r"|anomaly|changepoint)( [shd]| hours| days| yes no)?$"
)
_LIMIT = (
    r"\b(limit|threshold|baseline|(alarm|alert|warning|danger|trip)( level| setpoint| value)?s?)$"
    r"|grenz(e|wert)$|\b(seuil|umbral|soglia)\b|^prev(ious)? "
)
_MACHINE = r"^((is|machine|motor|pump|fan|drive) )?"
_STOP_FLAG = rf"{_MACHINE}(stop(ped)?|standstill|idle)( flag)?$"
_RUN_FLAG = rf"{_MACHINE}(run(ning)?|on( off)?|run stop|in operation)( flag| stat(us|e)| signal)?$"
_BOOKKEEPING = (
    r"\b(id|uu?id|no|nr|num|number|idx|index level \d+|unnamed \d+|code|flag|serial|mac|seq"
    r"|sequence|version|firmware|shift|schicht|operator|technician|user|by|comments?|notes?"
    r"|remarks?|state|status|type|mode|hours|\w*stunden|age)$"
    r"|\b(count(er)?|starts|trips|revolutions|uptime|run ?time|(running|operating) time|odometer"
    r"|kwh|samples|threshold|limit|sampl(e|ing) (rate|freq\w*)|batt\w*|v?bat|bater[ií]a|akku|rssi"
    r"|rsrp|lqi|snr|link ?quality|signal (strength|level|quality|power))\b"
    r"|^(i|n|row|index|(sample|snapshot|row) index|year|month|week(day)?|day|fs|odr|snapshot|file"
    r"|step|cycles?|(pct |percent )?change|电量|)$"
)
_MOTION = (
    r"\b(gyr(o|oscope)? ?[xyz]?|g[xyz] dps|(mag|magn|magnet(ic|ometer)?) ?[xyz]|magnet\w*"
    r"|angle ?[xyz]?|angular|roll|pitch|yaw|quat(ernion)?|orientation|heading|azimuth|inclination"
    r"|lat(itude)?|lon(gitude)?|lng|gps|altitude|easting|northing|elevation|coord\w*"
    r"|pos(ition)? [xyz]|[xyz] ?pos)\b|^q[0-3wxyz]$"
)
_SURROUNDINGS = (
    r"\b(volt(s|age)?|humidity|(?<!sound )\w*pressure(?! roll)|press|ambient|amb|environment"
    r"|outdoor|outside|room|mic(rophone)?|faults?)\b"
)
_BEARING = (
    r"\b(bear(ing)?s?|brg|n?de|(drive|load|fan) (end|side)|(in|out)board|roulement|rodamiento"
    r"|rolamento|[io]b|paliers?|cojinetes?|chumacera|cuscinett[oi]|mancal|rulman)\d*\b"
    r"|lager|[lł]o[zżž][iy]s[kc]|подшипник|轴承|軸[承受]|베어링"
)
_SAYS_VIBRATION = r"vib|schwing|drga[nń]|вибр|振[动動]|진동|\b(\d+ ?)?v[tex] ?\d{3}"
"""Words for vibration, and instrument tags such as VT-101, a vibration transmitter."""
_SPECTRUM = r"\b(band ?\d*|envelope|env|b[ps]f[io]?|ftf|psd|spectrum|hfd|demod\w*|spike energy)\b"
_AMPLITUDE = (
    r"\b[xyzavgh]?rms|peak|velocit[yi]|\b[av] ?eff\b|\b[xyz]?(vel|acc)[xyz\d]*\b|accel"
    r"|beschleunigung|\b(disp(lacement)?|overall|amplitude|p2p|pk)\b"
)
_TEMPERATURE = r"\btemp\d*\b|temp[eé]ratur|температур|温度"
_SPEED = (
    r"(?<!high )(?<!mid )(?<!low )\b(?!high|low)\w*(speed|drehzahl)\b(?! [xyz]$)|обороты|转速"
    r"|\b(rpm|cpm|vitesse|velocidade?|velocità|tach(o|ometer)?|key ?phasor|encoder|trigger)\b"
    r"|\b(drive|vfd|inverter|motor|shaft|rotation|output|supply) (hz|freq(uency)?)\b"
    r"|^(rotat(e|ion)|fr[eé]qu[eê]n(cy|cia|ce|z))$"
)
_PROCESS = (
    r"\b(current|\w*torque|flow(rate)?|wind ?(speed)?|(line|mains|grid) freq\w*|vi?ento|du vent"
    r"|(air|gas|water|steam|belt|line) velocity|(peak|overall) (demand|power|load)"
    r"|corri?ente|courant|puissance|poten(cia|za))\b|风速|电流|功率"
)
_LOAD = (
    r"\b(load|power|pwr)\b(?! (zone|side|end))|\b(drehmoment|force|amps|throughput|ток)\b"
    r"|^(last|charge|carga|carico|leistung|(motor ?)?strom)$"
)
_QUALITY = r"qualit|calidad|\bvalid(ity)?$|dataintegrity|^(qc?|is ?good)$"
_SCATTER = r"^(?!.*(vib|acc|vel)).*(rpm|speed|temp).*\b(std|st ?d ?dev|standard deviation)$"
_PEAK_FREQUENCY = r"(peak|dominant|频率)\D*$"
_TRANSMITTER = r"^(\d+ ?)?[fijlps][it]c? ?\d{3,}[a-z]?( pv)?$"  # Such as PT-101, by ISA-5.1.

_RULES = (
    _Rule(_ANY, _LIMIT, "ignore", "it is a limit or an earlier value, and no reading"),
    _Rule(
        _ANY, r"kurt|crest(?![g-z])|skew|\b(impulse|clearance|shape|margin) factor", SHAPE, "{word}"
    ),
    # A unit fixes the quantity, whatever the words say.
    _Rule("acceleration|velocity|envelope", _ANY, VIBRATION, "{unit}"),
    _Rule(_ANY, _OUTCOME, "ignore", "it may give the outcome away"),
    _Rule(_ANY, _SCATTER, "feature", "it is the scatter of a speed or a temperature, and no level"),
    _Rule("m/s", f"wind|flow|{_PROCESS}", "load", "{word}"),
    _Rule(
        "m/s|displacement",
        f"{_SAYS_VIBRATION}|{_BEARING}|rms|p2p|disp",
        VIBRATION,
        "{unit} and {word}",
    ),
    _Rule("m/s|displacement", _ANY, "feature", "{unit}, but its name does not speak of vibration"),
    _Rule("temperature", _BEARING, TEMPERATURE, "{unit} and {word}"),
    _Rule("temperature", r"\b(amb(ient)?|out(side|door)|room)\b", "ignore", "{word}"),
    _Rule("temperature", _ANY, "feature", "{unit}, but its name does not speak of a bearing"),
    _Rule("speed|Hz", _PEAK_FREQUENCY, "ignore", "it is the frequency of a peak, and no level"),
    _Rule("angular rate", _SPEED, "speed", "{unit} and {word}"),
    _Rule("angular rate|angle|magnetic field|time", _ANY, "ignore", "{unit}"),
    _Rule("speed|Hz", f"{_SAYS_VIBRATION}|{_SPECTRUM}|accel|rms", VIBRATION, "{word}"),
    _Rule("speed", _ANY, "speed", "{unit}"),
    # Without such a unit, the name decides.
    _Rule(_ANY, f"{_RUN_FLAG}|{_STOP_FLAG}", "running", "{word}"),
    _Rule(_ANY, f"{_TIME}|{_BOOKKEEPING}", "ignore", "it is a time, a count or a device's state"),
    _Rule("none", _QUALITY, "quality", "{word}"),
    _Rule("none", f"^(?=.*({_BEARING})).*?(?P<word>{_TEMPERATURE})", TEMPERATURE, "{word}"),
    _Rule("current|power|torque|force", _ANY, "load", "{unit}"),
    _Rule("pressure", r"^(?!.*(sound|acoustic))", "ignore", "{unit}"),
    _Rule(_ANY, r"\b(amb(ient)?|humidity)\b", "ignore", "{word}"),
    _Rule(_ANY, _TEMPERATURE, "feature", "it is a temperature, but not by its name a bearing's"),
    _Rule("level", _ANY, "feature", "{unit}, so it cannot be judged as a multiple"),
    _Rule(_ANY, r"\b(ratio|factor|entropy|efficiency|peak pressure)\b", "feature", "{word}"),
    _Rule(_ANY, f"{_SAYS_VIBRATION}|{_SPECTRUM}", VIBRATION, "{word}"),
    _Rule(_ANY, _PROCESS, "load", "{word}"),
    _Rule(_ANY, r"\b(angular|gyro\w*|volt(s|age)?|peak freq\w*)\b", "ignore", "{word}"),
    _Rule(_ANY, _AMPLITUDE, VIBRATION, "{word}"),
    _Rule(_ANY, _SPEED, "speed", "{word}"),
    _Rule(_ANY, _LOAD, "load", "{word}"),
    _Rule(_ANY, f"{_MOTION}|{_SURROUNDINGS}|{_TRANSMITTER}", "ignore", "{word}"),
)
"""The first rule that applies gives the role."""
_QUANTITY_OF_UNIT = {"m/s": "m/s", "Hz": "Hz", "°/s": "angular rate", "rad/s": "angular rate"}
"""These units say less than the others of their kind: wind is in m/s too."""


@lru_cache(maxsize=4096)
def suggest_role(name: str, unit: str = "") -> Suggestion:
    """Suggest the role of a column that has none, from its unit and then from its name.

    ``name`` may be a whole heading, with its unit.

    >>> suggest_role("Outside RMS [mm/s]")
    Suggestion(role='vibration', reason='its unit is mm/s')
    >>> [suggest_role(name).role for name in ("h_kurtosis", "Wind (m/s)", "Flue gas (°C)", "RUL")]
    ['shape', 'load', 'feature', 'ignore']
    """
    unit = _unit_of(name, unit)
    quantity = _QUANTITY_OF_UNIT.get(unit) or units.kind(unit) or "none"
    words = _words(name) + (" hz" if unit == "Hz" else "")
    for rule in _RULES:
        if re.fullmatch(rule.quantities, quantity) and (found := re.search(rule.words, words)):
            reason = rule.reason.format(
                unit=f"its unit is {unit}", word=f"its name says {found[0].strip()!r}"
            )
            return Suggestion(rule.role, reason)
    return Suggestion("feature", "neither its unit nor its name says what it measures")


def _words(heading: str) -> str:
    """Return a heading's words in lower case, without its unit."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d)", " ", split_unit(heading)[0])
    return key(spaced).replace("_", " ")


def _says(heading: str, words: str) -> bool:
    return bool(re.search(words, _words(heading)))


def _unit_of(heading: str, given: str) -> str:
    return units.canonical(given) or split_unit(heading)[1]


@lru_cache(maxsize=4096)
def suggest_unit(name: str, unit: str = "") -> str:
    """Return a column's unit: as given, or else as its name says. It may be empty.

    Severity limits are for the RMS velocity, so the unit of a peak velocity says that it is one.

    >>> suggest_unit("vel_rms_mm_s"), suggest_unit("Peak [in/s]"), suggest_unit("peak", "g")
    ('mm/s', 'in/s pk', 'g')
    """
    unit = _unit_of(name, unit)
    if units.kind(unit) == "velocity" and " " not in unit:
        if _says(name, r"\b(p2p|pp|pk pk|peak to peak)\b"):
            return f"{unit} pp"
        if _says(name, r"peak|\bpk\b"):
            return f"{unit} pk"
    return unit


def is_time(name: str, unit: str = "") -> bool:
    """Whether a column is named like a time or an age, or has a unit of time.

    >>> is_time("Zeit"), is_time("x", "ms"), is_time("Vib", "h")
    (True, True, False)
    """
    unit = _unit_of(name, unit)
    # An h in brackets may stand for horizontal.
    return _says(name, _TIME) or (units.kind(unit) == "time" and unit != "h")


def is_stop_flag(name: str) -> bool:
    """Whether a column with the role ``running`` is 1 while the machine stands still."""
    return _says(name, _STOP_FLAG)


def rpm_factor(name: str, unit: str = "") -> float | None:
    """Return what turns a speed into the shaft's speed in rpm, if it is known to be that.

    A drive's frequency is not, because the shaft's speed also depends on the motor's poles.

    >>> rpm_factor("RPM"), rpm_factor("shaft_hz"), rpm_factor("drive_hz"), rpm_factor("speed")
    (1.0, 60.0, None, None)
    """
    in_name = _says(name, r"\b[rc]pm\b")
    unit = _unit_of(name, unit) or ("rpm" if in_name else "")
    if unit == "Hz" and not _says(name, "shaft|speed|rotation|drehzahl|tach"):
        return None
    return units.factor(unit, "rpm")
