"""A column's name -> what it suggests that the column holds. The cells have the last word."""

import re
from functools import lru_cache
from typing import Literal

Hint = Literal["row", "subject", "id", "code", "kind", "time", "version"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|#")
_ID = "(?:[ug]u)?id|identifier|key"
_NUMBER = "no|nr|num|number|#"
_PERSONS = (
    "patient|subject|subj|participant|respondent|volunteer|person|individual|customer|cust|client|user"
    "|account|student|pupil|employee|speaker|donor|borrower|applicant|visitor|proband|specimen"
)
# Alone, these may be a size or a sort, as in a household of 4.
_SUBJECTS = _PERSONS + "|pat|pt|member|player|writer|author|household|family|driver|animal|device|session"
_RECORDS = (
    "row|line|record|obs|observation|sample|case|entry|serial|seq|sequence|order|invoice|ticket|transaction"
    "|run|trial|test|item|instance|example|s|sl|sr"
)
_KINDS = (
    "type|category|class|group|status|level|grade|brand|product|sku|item|store|shop|branch|department|dept"
    "|region|state|country|county|city|town|district|area|zone|neighbou?rhood|location|site|station"
)
_CODED = "error|fault|reason|diagnosis|procedure|job|occupation|industry|model|tax|merchant|carrier"
# The first that fits decides.
_HINTS: dict[Hint, str] = {
    "subject": rf"(.* )?(({_SUBJECTS}) ?({_ID})|({_PERSONS}) ?({_NUMBER}|code|name|ref))"
    rf"|({_ID}) ({_SUBJECTS})|{_PERSONS}|pid|mrn|ssn|usubjid",
    "code": rf"(.* )?(zip|postal|post ?code|plz|fips|icd|sku|({_KINDS}|{_CODED}) ?({_ID}|code))( ?code)?"
    "|.*zipcode",
    "id": rf"(.* )?({_ID})|id .*",
    "row": rf"index|idx|{_NUMBER}|rownames?|rowid|unnamed.*|({_RECORDS}) ?(index|{_NUMBER})"
    "|row|record|obs|observation|sample|case|serial",
    "kind": rf"(.* )?({_KINDS})( name)?",
    "time": "(.* )?(date|time|timestamp|step|period|day|week|month|quarter|year)s?( (index|no|number))?|t",
    "version": "(.* )?(version|ver|firmware|release|build|revision)",
}


def words_of(name: object) -> list[str]:
    """`patientID`, `patient_id` and `Patient Id 2` all give patient and id."""
    return [word.lower() for word in _WORD.findall(str(name)[:100])]


@lru_cache(maxsize=4096)
def hint_of(name: object) -> Hint | None:
    words = " ".join(words_of(name))
    return next((hint for hint, pattern in _HINTS.items() if re.fullmatch(pattern, words)), None)
