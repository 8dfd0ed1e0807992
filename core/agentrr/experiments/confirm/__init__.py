"""`bisect-divergence -- CMD`: confirm a suspected cause by experiment."""
