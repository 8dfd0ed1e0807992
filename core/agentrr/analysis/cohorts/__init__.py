"""`--good` and `--bad`: which steps and fields separate bad runs from good ones.

DuckDB does all that grows with the number of runs, and Python sees each distinct thing once.

1. `gather` chooses the runs. `shapes` groups those that took the same course.
2. `features` flattens one run of each shape. That also tells where the others keep their payloads.
3. `payloads` groups these by their text, less the commonest noise, and flattens one of each.
4. `values` joins the two into a table with a row for each feature of each run.
5. `rules` proposes what could mark bad runs, and `candidates` counts and tests each rule.
6. `separate` ranks those that pass, and `origins` tells them from their symptoms.
"""
