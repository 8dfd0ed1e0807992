"""The exports of tracing platforms, which have span models of their own."""
