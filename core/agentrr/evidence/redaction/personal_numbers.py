"""Find phone numbers, IBANs and national ids in text, by their form and their check digits.

A phone number has `+` and a length that its country has, or the North American form. US and UK ids
are found by form. Those of Belgium, Brazil, Canada, Chile, China, Finland, France, India, Italy,
Korea, Mexico, Spain, Sweden and Switzerland must also pass python-stdnum's check. Other ids and
local phone numbers are found only beside a name.
"""

import importlib
import re
from collections.abc import Iterator

import phonenumbers
from stdnum import iban

from agentrr.evidence.redaction.detectors import SensitiveValue
from agentrr.evidence.redaction.key_names import DATE, ID_WORDS, PHONE_WORDS

# Not within a longer word, number or id.
_START, _END = r"(?<![0-9A-Za-z])(?<![0-9][.-])", r"(?![0-9A-Za-z]|[.-][0-9])"

# Each form, with the stdnum module that checks it. Bare runs of 9 to 12 digits are left out: one
# order number in ten would pass. Those are found by their name.
_NATIONAL_IDS = {
    r"(?!000|666)\d{3}-(?!00)\d\d-(?!0000)\d{4}": None,  # US SSN and ITIN
    r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]": None,  # UK National Insurance
    r"756\.?\d{4}\.?\d{4}\.?\d\d": "ch.ssn",
    r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d": "be.nn",
    r"\d{3}\.\d{3}\.\d{3}-\d\d": "br.cpf",
    r"\d{3}-\d{3}-\d{3}": "ca.sin",
    r"\d\d?\.\d{3}\.\d{3}-[\dkK]": "cl.rut",
    r"\d{6}(?:19|20)\d{9}[\dX]": "cn.ric",
    r"\d{8}-?[A-Z]": "es.dni",
    r"[XYZ]-?\d{7}-?[A-Z]": "es.nie",
    r"\d{6}[-+A]\d{3}[\dA-Y]": "fi.hetu",
    r"[12] ?\d\d ?[01]\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d": "fr.nir",
    r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d{4})": "in_.aadhaar",
    r"[A-Z]{5}\d{4}[A-Z]": "in_.pan",
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": "it.codicefiscale",
    r"\d{6}-\d{7}": "kr.rrn",
    r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d": "mx.curp",
    r"(?:19|20)?\d{6}[-+]\d{4}": "se.personnummer",
}
_FORMS = [(re.compile(form + _END, re.ASCII), module) for form, module in _NATIONAL_IDS.items()]
_ANY_FORM = re.compile(rf"{_START}(?=[0-9A-Z])(?=(?:{'|'.join(_NATIONAL_IDS)}){_END})", re.ASCII)

_IBAN = re.compile(rf"{_START}(?=([A-Za-z]{{2}}[0-9]{{2}}(?:[ \xa0-]?[A-Za-z0-9]){{11,31}}))")
_GROUP_END = re.compile(r"[0-9A-Za-z](?![0-9A-Za-z])")
_IBAN_LENGTHS = range(15, 35)

_GAP = r"[ \xa0.\u2011\u2013-]"
_GROUPS = rf"(?:(?:{_GAP}|{_GAP}?\(|\){_GAP}?|/)?[0-9]){{6,16}}"
_INTERNATIONAL = re.compile(rf"(?<![0-9A-Za-z+])\+[1-9]{_GROUPS}(?![0-9A-Za-z])")
_SIGNED_AMOUNT = re.compile(r"\+[0-9]+\.[0-9]+|\+[0-9]{1,3}(?:\.[0-9]{3})+")
_NORTH_AMERICAN = re.compile(
    rf"{_START}(?<![A-Za-z]-)(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{{3}}[ .-]|[2-9]\d\d([.-])\d{{3}}\1)"
    rf"\d{{4}}{_END}"
)
# In prose, a few words may part a number from what it is called.
_CALLED = re.compile(
    rf"(?<![A-Za-z])(?i:(?P<phone>{PHONE_WORDS}|call(?= (?:me|us|him|her|them|back|0|\())"
    rf"|reach(?:ed)?(?= (?:me|us|him|her|them|at)))|{ID_WORDS}|(?-i:SIN))"
    rf"(?i:[ .:#]{{1,3}}(?:number|no|nr|is|was|me|us|him|her|back|at|on|to)){{0,4}}[ .:#]{{1,3}}"
    rf"(?P<number>(?:[A-Z]{{1,2}}|\()?[0-9]{_GROUPS}[A-Z]?)(?![0-9A-Za-z])"
)
_TWO_DIGITS = re.compile("[0-9]{2}")


def personal_numbers(text: str) -> Iterator[SensitiveValue]:
    if not _TWO_DIGITS.search(text):
        return
    yield from _ibans(text)
    yield from _national_ids(text)
    yield from _phones(text)
    for match in _CALLED.finditer(text):
        if not DATE.match(match["number"]):
            yield SensitiveValue(*match.span("number"), "phone" if match["phone"] else "id")


def _ibans(text: str) -> Iterator[SensitiveValue]:
    for match in _IBAN.finditer(text):
        for number in _beginnings(match[1]):
            is_plausible = len(re.sub(r"\W", "", number)) in _IBAN_LENGTHS
            if is_plausible and iban.is_valid(number, check_country=False):
                yield SensitiveValue(match.start(), match.start() + len(number), "iban")
                break


def _national_ids(text: str) -> Iterator[SensitiveValue]:
    for start in _ANY_FORM.finditer(text):
        for form, module in _FORMS:
            if (match := form.match(text, start.start())) and (
                module is None or importlib.import_module(f"stdnum.{module}").is_valid(match[0])
            ):
                yield SensitiveValue(*match.span(), "id")


def _phones(text: str) -> Iterator[SensitiveValue]:
    for match in _NORTH_AMERICAN.finditer(text):
        yield SensitiveValue(*match.span(), "phone")
    for match in _INTERNATIONAL.finditer(text):
        if DATE.match(match[0], 1) or (
            match[0][:3] != "+1." and _SIGNED_AMOUNT.fullmatch(match[0])
        ):
            continue
        if number := next(filter(_has_phone_length, _beginnings(match[0])), None):
            yield SensitiveValue(match.start(), match.start() + len(number), "phone")


def _has_phone_length(number: str) -> bool:
    """By length for its country and not by assigned ranges, which change."""
    try:
        reason = phonenumbers.is_possible_number_with_reason(phonenumbers.parse(number))
    except phonenumbers.NumberParseException:
        return False
    has_enough = sum(map(str.isdigit, number)) >= 9
    return has_enough and reason == phonenumbers.ValidationResult.IS_POSSIBLE


def _beginnings(groups: str) -> list[str]:
    """Up to the end of each group, longest first: the last may be the next word of the text."""
    return [groups[: end.end()] for end in _GROUP_END.finditer(groups)][::-1]
