import pytest

from respkit.review.days import without
from respkit.review.volatile import setting_for

DAY = frozenset({"2027-03-04"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Today is 2027-03-04.", "Today is <today>."),
        ("2027-03-04T10:00", "<today>T10:00"),
        ("2027-03-04 (Thursday)", "<today>"),
        (r"Date:\n2027-03-04", r"Date:\n<today>"),
        *((each, "<today, in figures>") for each in ("03/04/2027", "3/4/2027", "04.03.2027", "2027/03/04", "20270304")),
        *(
            (each, "<today, in words>")
            for each in ("March 4, 2027", "Thursday, March 04, 2027", "Thu, 04 Mar 2027", "4th of March 2027")
        ),
        *((each, each) for each in ("2027-03-05", "March 14, 2027", "13/4/2027", "x20270304", "2027-03-041", "2027")),
    ],
)
def test_spellings_of_today(text, expected):
    assert without(text, DAY) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"metadata": {"at": 1800000000}}, {"metadata": {"at": 1800000007}}, 'ignore=["metadata.at"]'),
        ({"user": "0a1b2c3d4e"}, {"user": "9f8e7d6c5b"}, 'ignore=["user"]'),
        ({"input": "It is 10:15."}, {"input": "It is 10:16."}, r'hide=[r"\b\d?\d:\d\d(:\d\d)?( [AP]M)?"]'),
        ({"input": "It is 10:15."}, {"input": "It was 10:16."}, ""),
        ({"amount": 42}, {"amount": 4200}, ""),
    ],
)
def test_only_a_clock_or_a_random_id_gets_a_setting(old, new, expected):
    assert setting_for([(old, new)]) == expected
