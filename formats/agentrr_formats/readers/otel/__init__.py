"""Formats that hold spans. Each yields raw spans and leaves their meaning to the conventions."""
