"""The tool hook. It is copied into the agent's own interpreter, where agentrr is not installed.

So these modules import only each other and the standard library, and run on Python 3.9 and later.
"""
