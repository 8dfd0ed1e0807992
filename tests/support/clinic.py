"""A made-up pet insurer's traffic: prose answers, a write, and another customer in each run.

The agent pays a vet's bill unless the pet is older than the terms allow. An `Incident` says what
is different from claim number `start` on.
"""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from support.driver import write_lines
from support.traces import assistant, llm, outcome, result, tool, user

OPENING = datetime(2026, 3, 2, 8, tzinfo=UTC)
OLDEST_PET = 12
FIRST_NAMES = [
    "Ada",
    "Bram",
    "Cleo",
    "Dev",
    "Edda",
    "Finn",
    "Gus",
    "Hana",
    "Ivo",
    "Juno",
    "Kai",
    "Lior",
    "Mina",
]
LAST_NAMES = [
    "Okafor",
    "Lindqvist",
    "Moreau",
    "Tanaka",
    "Novak",
    "Haddad",
    "Quinn",
    "Rossi",
    "Sato",
    "Weber",
    "Yilmaz",
]
REQUESTS = (
    "Hello, please pay claim {}.",
    "Could you look at {} for me? The vet wants the money.",
    "{} has been open for a week now",
    "I would like to be paid back for {}, thanks",
)


@dataclass(frozen=True)
class Incident:
    start: int = 10**9
    end: int = 10**9
    terms_limit: int | None = None  # the terms give another age limit
    prompt_limit: int | None = None  # the prompt gains a sentence with a lower one
    greeting: bool = False  # the prompt gains a sentence that changes nothing
    model_refuses: str | None = None  # a new model refuses this species
    factor: int = 1  # the bill is in another unit
    age_factor: int = 1
    age_as_text: bool = False  # and the agent then refuses
    share: float = 1.0  # the prompt says to pay only this much of the bill
    is_down: bool = False  # the terms cannot be fetched
    whim: bool = False  # the model refuses for no reason


@dataclass(frozen=True)
class Claim:
    name: str
    age: int
    species: str
    is_paid: bool
    started: datetime


def write_claims(count, *incidents, path="claims.jsonl"):
    """The log's path, and what happened to each claim."""
    made = [_claim(number, incidents) for number in range(count)]
    write_lines(path, [step for _, steps in made for step in steps])
    return path, [claim for claim, _ in made]


def _claim(number, incidents):
    active = [vars(one) for one in incidents if one.start <= number < one.end]
    usual = vars(Incident())
    now = Incident(**{k: v for one in active for k, v in one.items() if v != usual[k]})
    chance, started = random.Random(number), OPENING + timedelta(minutes=37 * number)
    customer = f"{chance.choice(FIRST_NAMES)} {chance.choice(LAST_NAMES)}"
    reference = f"VET-{40_000 + number * 7}"
    age, species = chance.randint(1, 16), chance.choice(["cat", "dog", "rabbit"])
    bill = round(chance.uniform(40, 400), 2) * now.factor
    prompt = (
        f"You settle vet bills. Today is {started:%A, %d %B %Y}. You are talking to {customer}."
    )
    prompt += " Read the claim and the terms first."
    prompt += " Be warm and brief." * now.greeting
    prompt += f" Never pay for a pet over {now.prompt_limit}." * bool(now.prompt_limit)
    prompt += f" Pay {now.share:.0%} of each bill." * (now.share != 1)
    record = {
        "claim": reference,
        "species": species,
        "pet_age": f"{age} yrs" if now.age_as_text else age * now.age_factor,
        "bill": bill,
        "practice": chance.choice(["Northgate", "Riverside", "Old Mill"]),
    }
    limit = now.terms_limit or OLDEST_PET
    terms = {"error": "503"} if now.is_down else f"We cover pets up to {limit} years of age."
    calls = [("read_claim", {"claim": reference}, record), ("read_terms", {"topic": "age"}, terms)]
    is_paid = age * now.age_factor <= min(limit, now.prompt_limit or limit) and not (
        species == now.model_refuses or now.age_as_text or now.is_down or now.whim
    )
    if is_paid:
        payment = {"claim": reference, "sum": round(bill * now.share, 2)}
        calls.append(("pay_claim", payment, {"payment_id": f"pay_{chance.getrandbits(64):x}"}))
    answer = "The money is on its way" if is_paid else "I am sorry, but we cannot pay this one"
    answer = f"{answer}, {customer}. Your reference is {reference}."

    history = [
        {"role": "system", "content": prompt},
        user(REQUESTS[number % 4].format(reference)),
    ]
    model = "vet-large-2" if now.model_refuses else "vet-large-1"
    steps = []
    for at, (name, arguments, answered) in enumerate(calls):
        reply = assistant(None, (f"call_{number}_{at}", name, arguments))
        steps += [llm(list(history), reply, model=model), tool(name, arguments, answered)]
        history += [reply, result(f"call_{number}_{at}", answered)]
    steps += [llm(history, assistant(answer), model=model), outcome(answer)]
    run = f"claim-{number}"
    return Claim(run, age, species, is_paid, started), [
        step | {"run_id": run, "time": (started + timedelta(seconds=at)).isoformat()}
        for at, step in enumerate(steps)
    ]
