"""Explain one run's decision, with the store's other runs of the same agent as the baseline.

1. `sample.py` loads a bounded number of those runs, and `cases.py` flattens each into fields.
2. `aspects.py` says in what respects some of them decided otherwise.
3. `oddities.py` lists what is unusual in this run: a change since some time, or an odd value.
4. `judge.py` blames an oddity only if runs that are like this one, and lack it, decided otherwise.
   "Like" means alike in the fields that the decision turns on, which `rules.py` finds. With no
   such oddity, the cause is one of those fields.
5. `reach.py` asks the whole store since when the oddity has held, and in which runs.
6. `explain.py` compares the run with one counterpart, and puts that cause first.
"""
