"""Other people's formats: containers yield raw spans, and conventions give them meaning."""
