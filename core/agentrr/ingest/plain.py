"""The former name of `readable`."""

from agentrr.ingest.readable import readable_form

plain_form = readable_form
