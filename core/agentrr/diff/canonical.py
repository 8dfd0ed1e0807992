"""A value with its noise taken out, so that equal content has equal form."""

from decimal import Decimal

from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise, mask_by_key
from agentrr.model import Json
from agentrr.text.jsontext import dumps
from agentrr.text.structure import Prose, parse_payload, parse_string

_NO_IGNORES = Ignores()
_RESULT = Place((), ("output",))


def fingerprint(
    text: str | None, noise: Noise, place: Place = _RESULT, ignores: Ignores = _NO_IGNORES
) -> str | None:
    """Payloads with equal fingerprints have no difference. The reverse nearly always holds."""
    return None if text is None else dumps(canonical(parse_payload(text), noise, place, ignores))


def canonical(value: Json, noise: Noise, place: Place, ignores: Ignores = _NO_IGNORES) -> Json:
    if ignores.rules and ignores.hiding(place):
        return None
    if isinstance(value, str):
        value = parse_string(value)
        if isinstance(value, str):
            return _text(value, noise, place, ignores)
    if isinstance(value, dict):
        fields = {}
        for key in sorted(value):
            inner = place / key
            if not mask_by_key(inner.keys, value, value[key]) and not ignores.hiding(inner):
                fields[key] = canonical(value[key], noise, inner, ignores)
        return fields
    if isinstance(value, list):
        return [canonical(item, noise, place / at, ignores) for at, item in enumerate(value)]
    if isinstance(value, Prose):
        pieces = [_text(value.texts[0], noise, place, ignores)]
        for inner_value, text in zip(value.values, value.texts[1:], strict=True):
            pieces += [dumps(canonical(inner_value, noise, place, ignores))]
            pieces += [_text(text, noise, place, ignores)]
        return "".join(pieces)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        if noise.number(value):
            return "\u27e8time\u27e9"
        if not isinstance(value, int) and abs(float(value)) < 1e300 and value == int(value):
            return int(value)
    return value


def _text(text: str, noise: Noise, place: Place, ignores: Ignores) -> str:
    text = noise.text(text, place.keys)[0]
    return ignores.text(text, place)[0] if ignores.rules else text
