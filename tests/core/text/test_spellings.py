import pytest

from agentrr.text.spellings import figures_in, spellings_of


def found(value, text):
    extent = spellings_of(value).find(text)
    return extent and text[slice(*extent)]


@pytest.mark.parametrize(
    ("value", "text", "match"),
    [
        (94.8, "That is 94.80 EUR.", "94.80"),
        ("94.80 EUR", "total=94.8;", "94.8"),
        (94.8, "Summe: 94,80 €", "94,80"),
        (94.8, "costs EUR94.80", "EUR94.80"),
        (1200, "a fee of $1,200.", "$1,200"),
        ("1,200", "1200.0", "1200.0"),
        (1200.5, "1.200,50 EUR", "1.200,50"),
        (1200, "1 200 €", "1 200"),
        (1200, "about 1.2k", "1.2k"),
        (120000, "₹1,20,000", "₹1,20,000"),
        (80, "A-1,94,80,x", "80"),
        (0.15, "15% off", "15%"),
        (-50, "balance -$50", "-$50"),
        (30, "a 30-day window", "30"),
        (30, "weighs 30kg", "30kg"),
        (30, "返金は30日以内", "30"),
        (14, '{"text": "window:\\n14 da', "14"),
        (2, "Two bags, please", "Two"),
        ("2024-05-20", "on May 20th, please", "May 20th"),
        ("2024-05-20", "the 20th of May 2024", "20th of May 2024"),
        ("2024-05-20", "am 20.05.2024", "20.05.2024"),
        ("May 20, 2024", "2024-05-20T10:00:00Z", "2024-05-20"),
        ("2024-05-20", "05/20/2024", "05/20/2024"),
        ("2024-05-20T10:00:00Z", "at 2024-05-20 12:00+02:00", "2024-05-20 12:00+02:00"),
        ("7:00 PM", "leaves 19:00:00", "19:00:00"),
        ("basic_economy", "Basic Economy, please", "Basic Economy"),
        ("ORD-10217", "order ord 10217.", "ord 10217"),
        ("#W123456", "w123456", "w123456"),
        ("Zoë", "ZOË'S bag", "ZOË"),
        ("utils.py", "src/utils.py:12", "utils.py"),
        ("within 1,200 days", "Within  1200.0 days", "Within  1200.0 days"),
        ("if a:\n\n    - b", "7→if a:\n  8→\n  9→    - b", "if a:\n  8→\n  9→    - b"),
        ("4155550123", "call (415) 555-0123", "415) 555-0123"),
        (1234567890, "$1,234,567,890", "$1,234,567,890"),
    ],
)
def test_a_value_is_found_as_it_is_respelled(value, text, match):
    assert found(value, text) == match


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (94.8, "194.8, 94.85, 94.8.1 and -94.8"),
        (200, "1,200 and 200,000 and 1.200 and 1 200 EUR"),
        (14, "2024-05-14, 14:30, 09:14, v14, 3.14, 14.5, 014, 5/14 and a_14"),
        (10217, "ORD-10217 and 10217abc"),
        (1, "twenty-one, one hundred\n1. First\n2. Second"),
        (5, "twenty five"),
        ("00417", "417"),
        ("ORD-1021", "ORD-10217 and ORD-1021-B"),
        ("economy", "basic_economy"),
        ("maria", "maria.keller@example.com"),
        ("14 days", "114 days, 3.14 days"),
        ("2024-05-20", "May 20, 2023, May 2024 and 2024-05-201"),
        ("2024-05-02", "May 20"),
        ("7:00 PM", "07:00"),
        pytest.param("a # -\n  " * 60 + "z", "a # -\n  " * 60, id="with no backtracking"),
        ("v1.25", "v12.5 and v125"),
    ],
)
def test_and_never_inside_another_token(value, text):
    assert found(value, text) is None


def test_which_values_are_short():
    short = [2, 14, 250, 1000, 0.5, "yes", "economy", "JFK", True]
    long = [6337, 115.37, "ORD-1", "HATXY", "2024-05-20", "refund window"]
    assert [value for value in short + long if spellings_of(value).is_short] == short


def test_the_figures_in_prose():
    text = "1. We sent $1,200.50 for ORD-7 to a@b.test\n2. on May 20, 2024 at 7:00 PM."
    assert figures_in(text) == ["$1,200.50", "ORD-7", "a@b.test", "May 20, 2024", "7:00 PM"]
    assert figures_in("/srv/app/main.py") == ["/srv/app", "main.py"]
