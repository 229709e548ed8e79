"""Brings a process's traffic to a session, and lets nothing past it."""

from respkit.adapters.intercepting import Interception, intercept

__all__ = ["Interception", "intercept"]
