"""`--good` and `--bad`: which steps and fields separate bad runs from good ones."""
