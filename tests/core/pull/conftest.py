from support.platforms import serve  # noqa: F401
