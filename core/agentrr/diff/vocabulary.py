"""Every word list that agentrr judges by, with its reason.

Only the first group masks anything, and each mask is counted in the output. The others label and
rank: a word that is missing from one can misplace a suspect, and never hides a difference.
Patterns that SQL uses too keep to the syntax that Python and RE2 share.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# Keys whose values are noise.

# Each request gets its own.
REQUEST_ID_KEYS = r"(?:x[ _-]?)?(?:request|req|trace|span|correlation)[ _-]?id|traceparent"
# New in a result. As an argument, such an id selects what to act on.
EXCHANGE_ID_KEYS = (
    r"(?:(?:previous_)?response|message|conversation|session|thread|(?:tool_?)?call|tool_?use)_?id"
)
# They measure the call, and not what it returned. A bare `duration` may be a flight's.
TIMING_KEYS = (
    r"(?:latency|elapsed|took|(?:response|execution|elapsed)[ _-]?time)(?:[ _-]?(?:ms|s|seconds))?"
    r"|duration[ _-]?ms|timestamp"
)
USAGE_KEYS = r"(?:prompt|completion|input|output|total|cached|reasoning)_?tokens|cost_?usd"
# A masked value under such a name cannot have swayed a model, so no caution is given for it.
BOOKKEEPING_MASK = _pattern("id$|token|^time$")

# The fields of an answer.

# A path may start with one of these. The second is where a graph's state keeps its answer.
ANSWER_KEYS = ("outcome", "structured_response")
# These name the decision, so they count at any length.
DECISION_KEY = _pattern(
    r"(final_)?(decision|verdict|action|choice|recommendation|ruling|resolution)"
)
# In prose, `Status: approved` on a line of its own gives a field.
DECISION_LABELS = "decision|verdict|answer|result|status|action"
# These explain a decision or a call, and are worded anew each time.
EXPLANATION_KEY = _pattern(
    r"(.*_)?(reasoning|explanation|rationale|justification|summary|(reason|thought|note|comment)s?)"
)
# These tell the user about it. Beside other fields they are wording, however short.
MESSAGE_KEY = _pattern(r"(.*_)?(message|reply)|text|body|subject")
# What a search is asked, in words that the model chooses anew each time.
QUERY_KEY = _pattern(r"(.*_)?(q|query|question|search|keywords?|terms?|topic|text|input)")
# What a program prints last, when that is not its answer.
SIGN_OFF = _pattern(r"\W*(done|ok|finished|completed?|bye|success|end)?\W*")

# The words in a tool's name. The first verb says whether it reads or writes.

SEARCH_VERBS = _words("search websearch retrieve retriever retrieval lookup query find fetch")
READ_VERBS = SEARCH_VERBS | _words(
    "get list look read check view show describe browse calculate compute count think grep glob "
    "ls cat inspect verify validate estimate quote preview load download analyze analyse classify "
    "summarize summarise translate parse extract compare evaluate assess convert test ping"
)
WRITE_VERBS = _words(
    "set put write update create add append insert delete remove cancel reserve send pay withdraw "
    "modify edit patch save submit approve reject apply commit move rename close enable disable "
    "toggle open start reset grant revoke deploy upsert increment register checkin checkout make "
    "place notify publish upload assign unassign activate deactivate suspend resume restart reboot "
    "stop terminate kill block unblock lock unlock freeze unfreeze change replace renew extend "
    "upgrade downgrade subscribe unsubscribe enroll invite merge push install uninstall connect "
    "disconnect archive restore purge drop buy sell waive void deny decline accept confirm "
    "reschedule rebook reissue reopen resolve mark turn switch refuel reseat refill prescribe "
    "disburse reimburse provision rollback revert dispatch initiate settle admit dispense "
    "allocate authorize authorise deprovision onboard offboard reassign reactivate reinstate raise"
)
# `refund_order` writes, and `refund_policy` does not.
WRITE_NOUNS = _words(
    "post book issue refund charge transfer deposit debit store exchange return order schedule "
    "ship purchase email payout"
)
READ_NOUNS = _words(
    "status details info history policy policies rules eligibility score balance rate rates"
)
QUESTION_WORDS = _words("is has can")
# A verb's next word can turn it round.
WRITE_PHRASES = {("check", "in"), ("check", "out")}
READ_PHRASES = {("open", noun) for noun in ("file", "page", "url", "link", "tab", "document")}
READ_PHRASES |= {("todo", "write"), ("update", "plan")}  # an agent's notes to itself
# A call that passes the conversation to another agent.
HANDOFF = _pattern(r"transfer_(back_)?to_|hand_?off")
# A hand-over to a person ends the agent's part, so it counts as a write.
PEOPLE = _words("human person operator supervisor manager staff specialist representative live")
HAND_VERBS = _words("transfer hand handoff handover route forward refer")
# For these, silence is success, and the same call may rightly be made again.
COMMAND_WORDS = _words("bash shell sh terminal exec command python code repl computer test tests")
# These are meant to give a new result each time.
POLL_WORDS = _words(
    "poll status wait sleep progress time now clock random roll snapshot screenshot "
    "next scroll click press"
)

# The last word of a field's name, in a result.

# What a search was for, so that empty is suspect.
FINDINGS_WORDS = _words(
    "documents docs results hits matches passages chunks snippets records rows items articles data"
)
# Empty is good news.
PROBLEM_WORDS = _words(
    "flag flags error errors warning warnings alert alerts violation violations issue issues "
    "problems failures exceptions conflicts diagnostics sanctions stderr"
)
# About the call, so that a result with nothing else is still empty.
METADATA_WORDS = _words(
    "id at ms of time date status ok success code count total page pages size limit offset cursor "
    "next previous more token query q meta metadata pagination version took source message type"
)
# These say which case it was. With a name's shape, the second kind says whose.
ID_WORDS = _words("id uuid guid number no ref reference phone iban username")
PERSON_WORDS = _words(
    "name surname first last full customer user client applicant patient guest passenger employee "
    "member claimant recipient holder tenant student"
)
# In a prompt, an id after one of these says which case the run is for.
CASE_WORDS = "ticket|case|claim|order|booking|application|account|customer|user|member|patient"
# These change all the time, and mostly to no effect, so they rank last.
ROUTINE_KEY = re.compile(
    r"fingerprint|(from_)?cache(d|_hit)?|etag|server|host(name)?|node|shard|attempts?|replica|pod"
    r"|(last_)?modified|mtime|(fetched|retrieved|generated|cached)_at|as_of"
)
# Attributes that say which deployment ran, to be shown beside a finding.
ENVIRONMENT_KEY = _pattern(
    r"version|release|revision|commit|environment|^(host|service|deployment)\.name$"
)

# Words in prose.

# One of these reverses a sentence.
NEGATION = re.compile(r"no|not|never|cannot|\w+n't")
# A sentence means the same without them. `to` and `from` give a direction, and are not here.
FILLER = _words(
    "a an the please thank thanks you hi hello hey sure ok okay yes yeah just kindly i i'd i'm am "
    "is it it's my me for of would could can like want need that this there so well and now help"
)
# Many prompts give today's date, which is seldom why a run went wrong.
DATE_WORD = re.compile(r"\d{4}-\d\d-\d\d|(mon|tues|wednes|thurs|fri|satur|sun)day")
# A ReAct agent makes its calls, and gets its results, as text.
REACT_ACTION = re.compile(r"^[ \t]*Action(?: Input)?:.*", re.MULTILINE)
REACT_OBSERVATION = "Observation:"

# Words in errors and results.

# No argument explains these.
OUTAGE = _pattern(
    r"(^|error|status|code|http|returned)\W{0,4}(429|50[0-4])\b"
    r"|time[ d]*out|unavailable|rate.?limit|too many requests|overloaded|connection|bad gateway"
    r"|connect error|deadline.exceeded|socket hang up"
)
# A search's way to say that it came back empty.
NOTHING_FOUND = (
    r"(?i)\s*(no|0) (\w+ ){0,3}?(results?|documents?|match(es)?|records?|rows?|hits?|data|found)"
    r"( (was |were )?(found|returned|available))?( for [^\n]{0,100})?\.?\s*"
)
# An error's first line may say nothing. A later line with one of these words then stands for it.
UNINFORMATIVE_ERROR = r"(?i)^(error|(error: )?exit (code|status):? \d+)\W*$|^(\w+ )?warn(ing)?\b"
ERROR_WORDS = r"(?i)error|exception|fail|fatal|cannot|denied|not found|no such"
# Guardrail libraries have no common way to say no.
_NO = r"(?:fail(?:ed|ure)?|reject(?:ed)?|block(?:ed)?|den(?:y|ied)|violation|unsafe|invalid)"
REJECTION = (
    rf"(?i)^\W*(?:{_NO}|false)\b"
    r"|\b(?:(?:validation_|is_)?(?:pass(?:ed)?|valid|allowed|ok|safe|accepted))\W{1,4}false\b"
    r"|\b(?:(?:tripwire_)?triggered|blocked|flagged|rejected|violated)\W{1,4}true\b"
    rf"|\b(?:verdict|action|result|status|decision|outcome)\W{{1,5}}{_NO}\b"
)

# Requests.

# A change to one of these alone looks like chance. Frameworks log other settings that they never
# send, but the absence of one of these is a change.
SAMPLING_PARAMS = ("temperature", "top_p", "seed", "max_tokens")
# Frameworks add these to a tool's schema, or take them from it, on its way to the wire.
SCHEMA_DETAILS = ("title", "additionalProperties", "$schema", "strict")
# A model's name stands for one version if it has a date, a revision such as -0613 or -002, a
# versioned id such as -v1:0, or a digest.
PINNED_MODEL = (
    r"20\d\d-?\d\d-?\d\d|[-@](\d{4}|00\d)($|[-:])|-\d\d-(20)?\d\d$|v\d+:\d+$|[0-9a-f]{12}"
)


# Many runs, and a value's source.

# What these name is meant to move, however seldom it did in one store.
RUNNING_WORDS = _words("balance balances stock inventory remaining queue uptime weather")
# A number under such a name says which or when, or steers the call. It is no amount.
NO_AMOUNT_WORDS = _words(
    "id ids no number code zip zipcode postcode phone pin port year time timestamp at date "
    "line offset index position page seed version timeout ms account iban ref reference sku "
    "key"
)
# Amounts are judged apart for each value of such a key beside them.
UNIT_KEYS = r"(?:\w*_)?(?:currency(?:_?code)?|ccy|units?|uom)"
# In a sentence that tells the date, these words change every day, and the template does not.
TELLS_DATE = re.compile(r"(?i)\b(today|date|(current|local|the) time|it is|now:)")
# The same, without the words that may also lead up to a deadline.
TELLS_NOW = _pattern(r"\b(today|(current|local|the) (date)?time|current date|it is|now:)|^\W*date:")
CALENDAR_WORD = re.compile(
    r"\d\d?(st|nd|rd|th)?|\d{4}|[ap]m|(mon|tue|wed|thu|fri|sat|sun)(\w*day)?"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(\w*(ary|ber)|ch|il|e|y|ust)?"
)
TODAY = re.compile(r"(?i)\b(?:today|current date)\b[^.\n]{0,40}")  # seldom why a run went wrong
STATUS_KEYS = ("message", "status", "error", "detail")  # a sentence there is about the call
