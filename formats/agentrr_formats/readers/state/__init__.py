"""The conversations that agent frameworks save."""
