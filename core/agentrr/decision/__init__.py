"""What a run decided and did: its decision, its writes and its failures.

An answer's fields are its numbers, flags, and strings of up to four words, except under keys such
as `reason`. A key such as `decision` counts at any length. In a session, the last answer that
states a decision counts. Among writes, a refused or paused call is no part of the decision, nor is
an argument that only explains its call; an answer of one word counts beside them.
"""
