"""Every weight and threshold that ranks a suspect or labels a change, with its reason.

None of them removes a difference.
"""

from enum import IntEnum


class Weight(IntEnum):
    """How much a difference can explain."""

    WORDING = 0  # other wording, and nothing more
    MINOR = 1  # another look-up, or a failure that a retry mended
    MAJOR = 2


# An origin's score. Each of the first two outweighs all that follow it.
REACHED_DECISION = 30
PER_WEIGHT = 10
LED_TO_WRITE = 4  # it changed what the run did, not only what it said
QUOTED = 3  # the model repeated its values, so it read them
ROUTINE = -5  # enough to put it behind any other origin of its weight
UNMENDED_FAILURE = 2  # as much as the largest change of a value
SETTING = 1
SAMPLING = 0.5  # chance is the explanation of last resort

# The size of a changed value, added to that score.
FLIPPED = 2  # a flag, or a value that came or went
SHORT_VALUE = 1.5  # also the most that a figure gets
PER_RELATIVE_MOVE = 10  # so a figure gets the most once it moves by 15%
PER_MEASURED_MOVE = 4  # a fraction may be a reading that jitters, so it passes a setting at 25%
LONG_TEXT = 0.5

# A change came from earlier ones if this share of its changed words did; the rest is phrasing.
INHERITED_SHARE = 0.6
# A sub-agent belongs to the tool call whose arguments its task repeats, to this share.
TASK_SHARE = 0.7
# A label such as "needs manual review" is short. A sentence is not.
SHORT_WORDS, SHORT_CHARACTERS = 4, 64
# Similarity out of 100. People do not retype a sentence so closely by chance, so it was edited.
SAME_SENTENCE, SIMILAR_SENTENCE = 85, 50
EDITED_WORDS = 2


# Two texts share shorter words by chance. Figures, ids and labels count at any length.
LONG_WORD = 7
# Each question to the store is a query, and a cause is seldom behind more suspects than this.
ASKED_OF_STORE = 6


# A field varies all the time if this share of one call's results differ from the one before, and
# from the commonest. Two servers that take turns at random give about a half.
VARYING_SHARE = 0.35
# And this share over all the tool's calls. With three results a call, those servers give a quarter.
VARYING_OVERALL = 0.15
# It has no effect if runs that differ in it agree at least this often, against those that do not.
STILL_ALIKE = 0.5


# Many runs.

PROPORTIONAL = 0.4  # the share of amounts that must be one multiple of a field, to come from it
MOST, NEARLY_ALL = 0.6, 0.9  # shares of a group that decided one way
STEADY = 0.8  # the share of runs that a value must have, to be said to hold
OTHER_UNIT_SHARE = 0.3  # of a period's values, that another unit puts out of the old range
SAME_AGENT_SHARE = 0.5  # of two prompts' words, or of two lists of tools
STREAK_CHANCE = 0.01  # that a value which merely recurs has such a streak
PERIODS_COVER = 0.8  # the share of a call's answers that its periods must account for
MOST_OUTLIERS = 0.45  # a larger share of amounts would be the usual ones
GAP_CHANCE = 0.0005  # that the tail of the usual values leaves so wide a gap
TIE = 0.02  # the share of runs on which two fields may disagree and still split equally well
OFTEN, MOSTLY, NEARLY_ALWAYS = 0.5, 0.75, 0.9  # shares of a tool's results
