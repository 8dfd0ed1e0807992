"""Tell the differences that are origins from those that are their effects."""
