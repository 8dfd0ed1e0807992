"""The incident report: what it says is built once, and written as HTML or as Markdown."""
